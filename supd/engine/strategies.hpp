#pragma once

#include "context.hpp"

// What a supervisor does about a child that has come down without being asked to: restarts, the restart
// limit, escalation and auto_shutdown.
namespace supd::engine::strategies {

// The child came down before it was ready.
void on_failed_start(Context& ctx, NodeId child);

// The child came down after it had been ready.
void on_exit(Context& ctx, NodeId child);

void handle_oldest_exit(Context& ctx, NodeId supervisor);

// Queues the stops and starts of `child` and the siblings that its supervisor's strategy takes with it.
// Gives the children that will start.
std::vector<NodeId> restart_group(Context& ctx, NodeId child, StartReason reason, Time not_before);

}  // namespace supd::engine::strategies
