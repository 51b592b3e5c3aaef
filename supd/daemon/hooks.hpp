#pragma once

#include "timeouts.hpp"

namespace supd::daemon {

// Runs a worker's `stop_command` and `on_down`, as that worker and with its output.
class Hooks {
public:
    Hooks(loop::Loop& loop, PostEvent post, logs::Logs& logs, HelperProcesses& helpers, Workers& workers,
          MessageQueues& messages, Timeouts& timeouts);

    void perform(const engine::RunStopCommand& action);
    void perform(const engine::KillStopCommand& action) {
        helpers_.cancel_hook(action.run, HelperRole::stop_command);
    }
    void perform(const engine::Deliver& action);

    void finished(const SavedHelper& hook, const Result<>& outcome, bool was_run);
    // After an upgrade or a crash.
    void resume();

private:
    void run_next_on_down(engine::Run run);
    void log_on_down_failure(const std::string& name, const Error& error);

    PostEvent post_;
    logs::Logs& logs_;
    HelperProcesses& helpers_;
    Workers& workers_;
    MessageQueues& messages_;
    Timeouts& timeouts_;
    std::vector<engine::Run> held_by_shortage_;
    loop::Timer retry_timer_;
};

}  // namespace supd::daemon
