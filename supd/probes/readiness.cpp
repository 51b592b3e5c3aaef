#include "supd/probes/readiness.hpp"

#include <algorithm>

#include "supd/probes/socket_probe.hpp"

namespace supd::probes {
namespace {

struct Pace {
    Duration shortest_pause;
    Duration longest_pause;
    int slowing;  // the pause is the time so far divided by this
    // An attempt takes the first free lane. So a slow probe gets all the time it needs in one lane, while
    // fresh attempts in the last see past any that hang.
    std::array<Duration, 3> lane_timeouts;
};

constexpr Pace socket_pace{4ms, 100ms, 1000, {forever, 5s, 250ms}};
constexpr Pace costly_pace{20ms, 250ms, 50, {forever, 10s, 1s}};
// Each request that a server answers is work for it, and a line in its log.
constexpr Duration pause_after_http_status = 20ms;

bool is_costly(const Target& target) {
    return target.probe.kind == spec::Probe::Kind::command || needs_lookup(target);
}

}  // namespace

ReadinessPoller::ReadinessPoller(loop::Loop& loop, Target target, loop::Callback ready)
    : loop_(loop),
      target_(std::move(target)),
      costly_(is_costly(target_)),
      ready_(std::move(ready)),
      next_(loop, [this] { try_again(); }) {
    next_.start(0s);
}

void ReadinessPoller::try_again() {
    const auto lane = static_cast<size_t>(std::find(lanes_.begin(), lanes_.end(), nullptr) - lanes_.begin());
    if (lane == lanes_.size()) return;  // the last lane is about to time out
    const auto& timeouts = (costly_ ? costly_pace : socket_pace).lane_timeouts;
    lanes_[lane] = std::make_unique<Attempt>(
        loop_, target_, timeouts[lane], [this, lane](const Result<>& outcome) { answered(lane, outcome); });
    next_.start(timeouts.back());
}

void ReadinessPoller::answered(size_t lane, const Result<>& outcome) {
    lanes_[lane].reset();
    if (outcome) {
        lanes_ = {};
        next_.stop();
        return std::exchange(ready_, nullptr)();
    }
    last_answer_ = outcome.error().message;
    const Pace& pace = costly_ ? costly_pace : socket_pace;
    const Duration least = last_answer_.starts_with("HTTP ") ? pause_after_http_status : pace.shortest_pause;
    next_.start(std::clamp((loop::now() - began_) / pace.slowing, least, pace.longest_pause));
}

}  // namespace supd::probes
