#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "supd/base/time.hpp"

// When PID 1 exits, the kernel kills every other process of the container. These functions give them time
// first. Call them only where supd is PID 1. They block.
namespace supd::process {

inline constexpr Duration time_for_strays = 5s;

// For clients that have had their last answer, so that `supctl shutdown` lives to exit 0.
void let_clients_exit(const std::vector<pid_t>& clients);

// Sends TERM and CONT to every other process, and waits for them. If that takes a while, `say` gets a
// sentence that names them.
void terminate_strays(Duration grace, const std::function<void(const std::string&)>& say);

}  // namespace supd::process
