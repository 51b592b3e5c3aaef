#include "supd/probes/readiness.hpp"

#include <algorithm>

#include "supd/probes/socket_probe.hpp"

namespace supd::probes {
namespace {

struct RetrySchedule {
    Duration min_pause;
    Duration max_pause;
    int elapsed_divisor;  // the pause is the time since polling began, divided by this
    // Up to three attempts run at once, and each takes the first free index and its timeout. The first has no
    // timeout, so a slow probe can finish. The later ones retry in case an earlier one hangs.
    std::array<Duration, 3> attempt_timeouts;
};

constexpr RetrySchedule socket_schedule{4ms, 100ms, 1000, {forever, 5s, 250ms}};
constexpr RetrySchedule expensive_schedule{20ms, 250ms, 50, {forever, 10s, 1s}};
// Poll more slowly once the server responds: each request costs it work and a line in its log.
constexpr Duration pause_after_http_status = 20ms;

bool is_expensive(const ProbeTarget& target) {
    return target.probe.kind == spec::Probe::Kind::command || needs_lookup(target);
}

}  // namespace

ReadinessPoller::ReadinessPoller(loop::Loop& loop, ProbeTarget target, loop::Callback ready)
    : loop_(loop),
      target_(std::move(target)),
      expensive_(is_expensive(target_)),
      ready_(std::move(ready)),
      start_attempt_(loop, [this] { start_attempt(); }),
      next_attempt_(loop, [this] { start_attempt_.schedule(); }) {
    next_attempt_.start(0s);
}

bool ReadinessPoller::waits_for_supd() const {
    return start_attempt_.is_scheduled() ||
           std::ranges::any_of(attempts_, [](const auto& each) { return each && each->waits_for_supd(); });
}

void ReadinessPoller::start_attempt() {
    const auto index =
        static_cast<size_t>(std::find(attempts_.begin(), attempts_.end(), nullptr) - attempts_.begin());
    if (index == attempts_.size()) return;  // the last attempt is about to time out
    const auto& timeouts = (expensive_ ? expensive_schedule : socket_schedule).attempt_timeouts;
    attempts_[index] =
        std::make_unique<Attempt>(loop_, target_, timeouts[index],
                                  [this, index](const Result<>& outcome) { on_result(index, outcome); });
    next_attempt_.start(timeouts.back());
}

void ReadinessPoller::on_result(size_t index, const Result<>& outcome) {
    attempts_[index].reset();
    if (outcome) {
        attempts_ = {};
        next_attempt_.stop();
        start_attempt_.cancel();
        return std::exchange(ready_, nullptr)();
    }
    last_error_ = outcome.error().message;
    const RetrySchedule& schedule = expensive_ ? expensive_schedule : socket_schedule;
    const Duration min_pause =
        last_error_.starts_with("HTTP ") ? pause_after_http_status : schedule.min_pause;
    next_attempt_.start(
        std::clamp((loop::now() - began_) / schedule.elapsed_divisor, min_pause, schedule.max_pause));
}

}  // namespace supd::probes
