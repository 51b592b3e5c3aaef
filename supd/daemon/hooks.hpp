#pragma once

#include <map>

#include "workers.hpp"

namespace supd::daemon {

// Runs a worker's `stop_command` and `on_down`, as that worker and with its output.
class Hooks {
public:
    Hooks(PostEvent post, logs::Logs& logs, Launcher& launcher, HelperProcesses& helpers, Workers& workers)
        : post_(std::move(post)), logs_(logs), launcher_(launcher), helpers_(helpers), workers_(workers) {}

    void perform(const engine::RunStopCommand& action);
    void perform(const engine::KillStopCommand& action) { stop_commands_.erase(action.run); }
    void perform(const engine::Deliver& action);

private:
    Result<> run_stop_command(const engine::Subject& subject);
    Result<> run_on_down(const engine::Deliver& action);
    void log_on_down_failure(const std::string& name, const Error& error);

    PostEvent post_;
    logs::Logs& logs_;
    Launcher& launcher_;
    HelperProcesses& helpers_;
    Workers& workers_;
    std::map<engine::Run, HelperProcesses::Handle> stop_commands_;
};

}  // namespace supd::daemon
