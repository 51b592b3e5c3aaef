#pragma once

#include <sys/types.h>

#include <atomic>

#include "supd/base/time.hpp"

namespace supd::process {

// When workers start one after another, waking the daemon's CPU after each exec takes a quarter of the time.
// So in such a run it stays awake, and offers its CPU to the child, for about as long as an exec takes.
class ExecPoller {
public:
    // Returns once `is_running` is 0, or sooner. The caller then sleeps if it has to.
    void poll(const std::atomic<pid_t>& is_running);

private:
    Time last_poll_{};
    Time paused_until_{};
};

}  // namespace supd::process
