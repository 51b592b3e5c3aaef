#pragma once

#include "context.hpp"

// Works out when a worker's next scheduled run is due, and when its `max_runtime` is over. It starts and
// stops nothing. For a child that has no use for a Job, these functions do nothing.
namespace supd::engine::job_times {

// After a change to whether the worker or its supervisor may run, or to its spec.
void update(Context& ctx, NodeId id);

void run_began(Context& ctx, NodeId id);
void spawned(Context& ctx, NodeId id);
void run_ended(Context& ctx, NodeId id);

// Its time has come. Goes on to the next one, or suspends the schedule if the worker may not run.
void advance(Context& ctx, NodeId id);
// The next `update` works out its next time afresh.
void drop_next_time(Context& ctx, NodeId id);
// The wall clock has been set.
void follow_clock(Context& ctx, NodeId id);

void forget(Context& ctx, NodeId id);

// `never` if it has no limit, or is not running.
Time end_of_runtime(Context& ctx, NodeId id);

// The wait before a worker with `recycle` starts again.
Time earliest_recycle(Context& ctx, NodeId id);

}  // namespace supd::engine::job_times
