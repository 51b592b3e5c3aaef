#pragma once

#include "post_event.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/engine/state.hpp"
#include "supd/loop/loop.hpp"

namespace supd::daemon {

// Tells the engine what the wall clock shows, and when a job is due. The two clocks run at the same rate, so
// the engine needs to be told the time again only after a step of the clock or a suspend.
class JobClock {
public:
    struct Dependencies {
        PostEvent post;
        const engine::Jobs& jobs;
        loop::Callback take_in_exits;
    };

    JobClock(loop::Loop& loop, Dependencies uses);

    // Before each event: posts ClockSet if the engine would take the wall clock for another time.
    void check();
    // After each batch of actions.
    void update();

private:
    void watch_for_steps();

    loop::Loop& loop_;
    Dependencies uses_;
    loop::Timer timer_;
    UniqueFd steps_;
    loop::Watch watch_;
    bool is_posting_ = false;
};

}  // namespace supd::daemon
