#pragma once

#include "context.hpp"

// Starts scheduled workers at their times, and stops a run that has reached its `max_runtime`.
namespace supd::engine::jobs {

void handle(Context& ctx, const JobTick& event);
void handle(Context& ctx, const ClockSet& event);

}  // namespace supd::engine::jobs
