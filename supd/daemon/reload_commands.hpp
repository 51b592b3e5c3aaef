#pragma once

#include <map>

#include "helper_processes.hpp"
#include "post_event.hpp"
#include "supd/engine/state.hpp"
#include "supd/loop/timeout.hpp"

namespace supd::daemon {

// Runs a worker's `reload_command`, for its `start_timeout` at most. The output is kept for the caller.
class ReloadCommands {
public:
    ReloadCommands(loop::Loop& loop, PostEvent post, HelperProcesses& helpers)
        : loop_(loop), post_(std::move(post)), helpers_(helpers) {}

    void perform(const engine::RunReloadCommand& action);
    void perform(const engine::KillReloadCommand& action) { running_.erase(action.run); }

    // An upgrade or a crash ends those that were running, so they are run again.
    void resume(const engine::State& state);

private:
    struct Running {
        Running(loop::Loop& loop, loop::Callback timed_out) : timeout(loop, std::move(timed_out)) {}

        loop::Timeout timeout;
        HelperProcesses::Handle helper;
    };

    void finish(engine::Run run, std::string error);

    loop::Loop& loop_;
    PostEvent post_;
    HelperProcesses& helpers_;
    std::map<engine::Run, Running> running_;
};

}  // namespace supd::daemon
