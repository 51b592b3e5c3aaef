#include "job_clock.hpp"

#include <sys/timerfd.h>
#include <unistd.h>

#include <limits>
#include <tuple>

namespace supd::daemon {
namespace {

constexpr Duration negligible_clock_error = 1ms;

}  // namespace

// A run that has ended while supd was held up must not count as overlong, nor make the next one be skipped.
JobClock::JobClock(loop::Loop& loop, Dependencies uses)
    : loop_(loop), uses_(std::move(uses)), timer_(loop, [this] {
          uses_.take_in_exits();
          uses_.post(engine::JobTick{});
      }) {}

void JobClock::check() {
    if (is_posting_) return;
    // supd can be held up between two readings, which must not look like a step.
    const spec::WallTime earliest = uses_.jobs.wall_time_at(loop::now());
    const spec::WallTime shown = std::chrono::system_clock::now();
    const spec::WallTime latest = uses_.jobs.wall_time_at(loop::now());
    if (earliest - shown <= negligible_clock_error && shown - latest <= negligible_clock_error) return;
    is_posting_ = true;
    uses_.post(engine::ClockSet{shown});
    is_posting_ = false;
}

void JobClock::update() {
    if (!watch_ && !uses_.jobs.deadlines.empty()) watch_for_steps();
    timer_.start_at(uses_.jobs.next_deadline());
}

// The timer never expires. The kernel makes it readable when the clock is set, and when the machine resumes.
// If there is no descriptor to spare, the next update tries again.
void JobClock::watch_for_steps() {
    steps_.reset(::timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC));
    const itimerspec end_of_time{.it_value = {.tv_sec = std::numeric_limits<time_t>::max()}};
    if (::timerfd_settime(steps_.get(), TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &end_of_time, nullptr) !=
        0)
        return;
    Result<loop::Watch> watch = loop::Watch::create(loop_, steps_.get(), loop::readable, [this](unsigned) {
        uint64_t expirations = 0;
        std::ignore = ::read(steps_.get(), &expirations, sizeof expirations);
        check();
    });
    if (watch) watch_ = std::move(*watch);
    check();
}

}  // namespace supd::daemon
