#include "supd/probes/health.hpp"

namespace supd::probes {

HealthChecker::HealthChecker(loop::Loop& loop, const spec::Health& health, std::string instance,
                             RunCommand run_command, Unhealthy unhealthy)
    : target_{health.probe, std::move(instance), std::move(run_command)},
      interval_(health.interval),
      fatal_failures_(health.failures),
      unhealthy_(std::move(unhealthy)),
      next_(loop, [this, &loop, timeout = health.timeout] {
          attempt_ = std::make_unique<Attempt>(loop, target_, timeout,
                                               [this](const Result<>& outcome) { answered(outcome); });
      }) {
    next_.start(interval_);
}

void HealthChecker::answered(const Result<>& outcome) {
    attempt_.reset();
    // When supd is short of descriptors or processes, that says nothing about the worker.
    if (outcome) {
        failures_ = 0;
    } else if (!outcome.error().is_shortage() && ++failures_ >= fatal_failures_) {
        return std::exchange(unhealthy_, nullptr)(outcome.error().message);
    }
    next_.start(interval_);
}

}  // namespace supd::probes
