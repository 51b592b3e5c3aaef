#pragma once

#include "supd/loop/task.hpp"
#include "supd/probes/attempt.hpp"

namespace supd::probes {

// Runs a probe one `interval` after construction and after each result. After `failures` failures in a row it
// calls `unhealthy` once, with the last error message, and stops.
class HealthChecker {
public:
    using Unhealthy = std::function<void(const std::string& answer)>;

    HealthChecker(loop::Loop& loop, const spec::Health& health, std::string instance, RunCommand run_command,
                  Unhealthy unhealthy);

private:
    void on_result(const Result<>& outcome);

    ProbeTarget target_;
    Duration interval_;
    uint32_t max_failures_;
    uint32_t failures_ = 0;
    Unhealthy unhealthy_;
    loop::Task start_attempt_;
    loop::Timer next_attempt_;
    std::unique_ptr<Attempt> attempt_;
};

}  // namespace supd::probes
