#pragma once

#include "supd/loop/loop.hpp"

namespace supd::loop {

// Lateness up to this much is the ordinary cost of sharing a processor.
inline constexpr Duration negligible_delay = 20ms;

// A timer for how long another process may take. Time in which this one is suspended, starved or busy does
// not count, since the other may be waiting for it, or may have been suspended too.
//
// It wakes a few times on the way to its deadline, and puts that off by however late each wake-up is. So a
// delay goes unnoticed for at most half of the time that is left, and no load keeps it from expiring.
class Timeout {
public:
    using Postponed = std::function<void(Duration delay)>;

    // `expired` may destroy it.
    Timeout(Loop& loop, Callback expired, Postponed postponed = nullptr);
    Timeout(const Timeout&) = delete;
    Timeout& operator=(const Timeout&) = delete;

    void start(Duration time);
    // Unlike `start`, it still notices a delay that has begun already. Without `wakes_early` it notices only
    // one that lasts past the deadline.
    void move_to(Time deadline, bool wakes_early = true);
    void stop() { move_to(never); }
    Time deadline() const { return deadline_; }
    bool is_running() const { return deadline_ != never; }

private:
    Time deadline_ = never;
    Time wake_at_ = never;
    Timer timer_;
};

}  // namespace supd::loop
