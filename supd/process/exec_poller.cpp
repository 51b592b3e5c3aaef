#include "supd/process/exec_poller.hpp"

#include <sched.h>

#include <utility>

#include "supd/loop/loop.hpp"

namespace supd::process {

void ExecPoller::poll(const std::atomic<pid_t>& is_running) {
    constexpr Duration longest_gap_in_run = 1ms;
    constexpr Duration longest_poll = 200us;
    const Time began = loop::now();
    if (began - std::exchange(last_poll_, began) > longest_gap_in_run || began < paused_until_) return;
    Duration spent{};
    for (; is_running != 0 && spent < longest_poll; spent = loop::now() - began) ::sched_yield();

    // On a busy machine a yield gives the CPU away for a whole time slice, where a sleep would not. The pause
    // keeps that loss to a twentieth.
    constexpr Duration lost_time_slice = 1ms;
    constexpr int pause_factor = 20;
    if (spent > lost_time_slice) paused_until_ = began + pause_factor * spent;
}

}  // namespace supd::process
