#pragma once

#include "workers.hpp"

namespace supd::daemon {

// Runs a worker's `stop_command` and `on_down`, as that worker and with its output.
class Hooks {
public:
    Hooks(PostEvent post, logs::Logs& logs, HelperProcesses& helpers, Workers& workers)
        : post_(std::move(post)), logs_(logs), helpers_(helpers), workers_(workers) {}

    void perform(const engine::RunStopCommand& action);
    void perform(const engine::KillStopCommand& action) { helpers_.cancel_stop_command(action.run); }
    void perform(const engine::Deliver& action);

    void finished(const SavedHelper& hook, const Result<>& outcome, bool was_run);

private:
    void log_on_down_failure(const std::string& name, const Error& error);

    PostEvent post_;
    logs::Logs& logs_;
    HelperProcesses& helpers_;
    Workers& workers_;
};

}  // namespace supd::daemon
