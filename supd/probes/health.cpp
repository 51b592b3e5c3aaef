#include "supd/probes/health.hpp"

namespace supd::probes {

HealthChecker::HealthChecker(loop::Loop& loop, const spec::Health& health, std::string instance,
                             RunCommand run_command, Unhealthy unhealthy)
    : target_{health.probe, std::move(instance), std::move(run_command)},
      interval_(health.interval),
      max_failures_(health.failures),
      unhealthy_(std::move(unhealthy)),
      start_attempt_(loop,
                     [this, &loop, timeout = health.timeout] {
                         attempt_ = std::make_unique<Attempt>(
                             loop, target_, timeout, [this](const Result<>& outcome) { on_result(outcome); });
                     }),
      next_attempt_(loop, [this] { start_attempt_.schedule(); }) {
    next_attempt_.start(interval_);
}

void HealthChecker::on_result(const Result<>& outcome) {
    attempt_.reset();
    // An attempt that failed because supd is short of descriptors or processes does not count against the
    // worker.
    if (outcome) {
        failures_ = 0;
    } else if (!outcome.error().is_shortage() && ++failures_ >= max_failures_) {
        return std::exchange(unhealthy_, nullptr)(outcome.error().message);
    }
    next_attempt_.start(interval_);
}

}  // namespace supd::probes
