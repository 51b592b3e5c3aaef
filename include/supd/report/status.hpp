#pragma once

#include <functional>
#include <span>
#include <string>

#include "supd/engine/state.hpp"

// The `result` objects of `status` and `health`, as docs/protocol.md gives them.
namespace supd::report {

// What a running process has said of itself, which the engine has no use for.
struct ProcessStatus {
    std::string status_text;
    std::string socket;  // of a supervisor process
};
using ProcessStatusOf = std::function<ProcessStatus(engine::NodeId)>;

std::string status_json(const engine::State& state, engine::NodeId top, Time now,
                        const ProcessStatusOf& process_status_of, bool brief = false);

std::string health_json(const engine::State& state, std::span<const engine::NodeId> tops);

// For `systemctl status`: "3 workers running; db is restarting".
std::string status_line(const engine::State& state);

}  // namespace supd::report
