#pragma once

#include "context.hpp"

// The pending starts, stops and exits of a supervisor's children. These functions keep each child's own
// fields and its supervisor's queues in agreement. They start and stop nothing.
namespace supd::engine::queues {

// With `in_order`, the start waits for those of earlier siblings, and for all the stops.
void queue_start(Context& ctx, NodeId id, StartReason reason, bool in_order);
void clear_start(Context& ctx, NodeId id);
// Also fails the commands that wait for the start. `because` follows the child's name in their error.
void cancel_start(Context& ctx, NodeId id, std::string_view because);

void queue_stop(Context& ctx, NodeId id, ExitReason reason);
void clear_stop(Context& ctx, NodeId id);

void queue_exit(Context& ctx, NodeId id, bool restart);
void clear_exit(Context& ctx, NodeId id);

// Takes an instance off its pool's list of finished ones, if it is there.
void clear_finished(Context& ctx, NodeId id);

}  // namespace supd::engine::queues
