#pragma once

#include <algorithm>
#include <thread>

#include "supd/loop/loop.hpp"

namespace supd::process {

// Polls, because the exit of a process that is not our child raises no signal. Returns whether `done` became
// true in time.
template <typename Done>
bool poll_until(Time deadline, const Done& done) {
    for (Duration pause = 100us; !done(); pause = std::min<Duration>(2 * pause, 10ms)) {
        if (loop::now() >= deadline) return false;
        std::this_thread::sleep_for(pause);
    }
    return true;
}

}  // namespace supd::process
