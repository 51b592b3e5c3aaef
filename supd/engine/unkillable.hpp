#pragma once

#include "context.hpp"

// Runs that KILL has not ended. Such a worker counts as down, so that the rest of the tree goes on, but no
// worker of that name starts until the run is over.
namespace supd::engine::unkillable {

// Call it just before the worker comes down.
void add(Context& ctx, NodeId id);

// The run's last process has exited. Gives the worker that is now free to start, or `no_node`.
NodeId remove(Context& ctx, Run run);

// The worker is due to start. Its siblings and its supervisor stop waiting for it, and soon commands do too.
void hold_start(Context& ctx, NodeId id);

// The command is to stop `top`, so it has not succeeded while such a run remains at or below it.
void note_existing(Context& ctx, RequestId request, NodeId top);

// Adds an error for each run that the command has met, and that is still not over.
void add_errors(const State& state, PendingCommand& command);

}  // namespace supd::engine::unkillable
