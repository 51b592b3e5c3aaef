#pragma once

#include "context.hpp"

// A roll replaces the instances of a pool one at a time, for a rolling restart or a rolling reload. Each of
// its tasks decides what comes next, and puts that at the front of the command's tasks.
namespace supd::engine::rolls {

// After a rolling reload has applied its spec: the pools that are not yet as that says, in start order.
std::vector<NodeId> pools_to_roll(const State& state);

void begin(Context& ctx, PendingCommand& command, NodeId pool);
void replace(Context& ctx, PendingCommand& command, NodeId instance);
void renew(Context& ctx, PendingCommand& command, NodeId instance);
// The extra instances that the roll is to remove as it ends.
std::vector<NodeId> finish(Context& ctx, PendingCommand& command, NodeId pool);
// Lets the next roll of that pool begin.
void end(Context& ctx, PendingCommand& command);

// Once something has failed, leaves the command only the tasks that tidy up.
void halt_after_failure(PendingCommand& command);

// Says what the command leaves behind.
void add_notices(const State& state, PendingCommand& command);

}  // namespace supd::engine::rolls
