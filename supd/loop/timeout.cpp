#include "supd/loop/timeout.hpp"

#include <algorithm>
#include <utility>

namespace supd::loop {

Timeout::Timeout(Loop& loop, Callback expired, Postponed postponed)
    : timer_(loop, [this, expired = std::move(expired), postponed = std::move(postponed)] {
          const Time woken = now();
          const Duration delay = woken - std::exchange(wake_at_, never);
          if (delay > negligible_delay) {
              deadline_ = after(deadline_, delay);
              if (postponed) postponed(delay);
          }
          if (woken < deadline_) return move_to(deadline_);
          deadline_ = never;
          expired();
      }) {}

void Timeout::start(Duration time) {
    wake_at_ = never;
    move_to(after(now(), time));
}

void Timeout::move_to(Time deadline, bool wakes_early) {
    deadline_ = deadline;
    if (deadline == never) {
        wake_at_ = never;
    } else {
        const Time start = now();
        const Duration left = std::max(deadline, start) - start;
        const Duration sleep = wakes_early ? std::min(left, std::max(left / 2, negligible_delay)) : left;
        const bool keeps_earlier_wakeup = wakes_early || wake_at_ < start;
        wake_at_ = std::min(keeps_earlier_wakeup ? wake_at_ : never, start + sleep);
    }
    timer_.start_at(wake_at_);
}

}  // namespace supd::loop
