#pragma once

#include <string>
#include <vector>

#include "supctl/client/daemon.hpp"

namespace supctl {

// Runs the command as that worker would be run. It returns only if the command cannot be started, since this
// process either becomes the command or ends as the command does.
Error exec_as_worker(const ResolvedName& worker, std::vector<std::string> command);

}  // namespace supctl
