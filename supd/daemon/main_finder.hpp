#pragma once

#include <functional>
#include <map>

#include "pid_file.hpp"
#include "post_event.hpp"
#include "processes.hpp"
#include "supd/engine/actions.hpp"
#include "supd/engine/state.hpp"
#include "supd/loop/blocking_call.hpp"

namespace supd::daemon {

// Answers FindMain. It makes the process that MAINPID= or a pid file names the main one of its family, if it
// is a living member.
class MainFinder {
public:
    MainFinder(loop::Loop& loop, PostEvent post, const engine::State& state, Processes& processes,
               std::function<void(engine::Run)> replaced)
        : loop_(loop),
          post_(std::move(post)),
          state_(state),
          processes_(processes),
          replaced_(std::move(replaced)) {}

    void find(const engine::FindMain& action, Slot slot);
    void cancel(engine::Run run) { reads_.erase(run); }

private:
    Result<engine::MainFound> check(const engine::FindMain& action, Slot slot, const Result<PidFile>& file);
    void answer(engine::Run run, Slot slot, const Result<engine::MainFound>& found);

    loop::Loop& loop_;
    PostEvent post_;
    const engine::State& state_;
    Processes& processes_;
    std::function<void(engine::Run)> replaced_;
    std::map<engine::Run, loop::BlockingCall> reads_;
};

}  // namespace supd::daemon
