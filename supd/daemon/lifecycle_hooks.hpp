#pragma once

#include <map>

#include "supd/report/history.hpp"
#include "timeouts.hpp"

namespace supd::daemon {

// Runs `before_start` and `after_exit` when the engine says so, as their worker and with its output.
class LifecycleHooks {
public:
    struct Dependencies {
        PostEvent post;
        const engine::State& state;
        logs::Logs& logs;
        const report::History& history;
        std::function<void(report::Crash)> record_crash;
        HelperProcesses& helpers;
    };

    LifecycleHooks(loop::Loop& loop, Dependencies uses);

    void perform(const engine::RunHook& action);
    void perform(const engine::StopHook& action);
    void perform(const engine::KillHook& action);

    void finished(const SavedHelper& hook, const Result<>& outcome, bool was_run);
    // After an upgrade or a crash, with the actions that are still to be performed.
    void resume(const journal::ActionQueue& actions);

private:
    struct Postponed {
        engine::RunHook action;
        std::string shortage;
    };

    void end(engine::Run run, engine::HookKind kind, int signal);
    std::string keep_output_of_after_exit(const SavedHelper& hook);

    Dependencies uses_;
    std::map<engine::Run, Postponed> postponed_;
    loop::Timer retry_timer_;
};

}  // namespace supd::daemon
