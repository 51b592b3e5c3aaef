#pragma once

#include "context.hpp"

// Starts, stops and kills one child, be it a worker or a supervisor. Whether it should is decided above.
namespace supd::engine::lifecycle {

// Moves a child between down, starting, running and stopping, and keeps the counts that depend on that.
void enter(Context& ctx, NodeId id, ChildState next);

// Starts it if a start is pending and nothing is in the way, or arranges to look again.
void start_if_due(Context& ctx, NodeId id);
// The same for the first child in its supervisor's `to_start`, once it is that child's turn.
void start_unless_held_back(Context& ctx, NodeId id);

// The worker becomes ready now, or when its `min_uptime` has passed.
void meet_ready_condition(Context& ctx, NodeId id);
void become_ready(Context& ctx, NodeId id);
// The start has done its job, which for a `ready = "exit"` worker is only at its exit.
void complete_start(Context& ctx, NodeId id);

// It is on its way down by itself, or for a fault of its own.
void begin_exit(Context& ctx, NodeId id, ExitInfo exit);
void stop_failed_worker(Context& ctx, NodeId id, ExitReason reason, std::string detail);

// It is stopped through no fault of its own, so its exit will be no crash.
void request_stop(Context& ctx, NodeId id, ExitReason reason);
void stop_children(Context& ctx, NodeId supervisor);

void kill(Context& ctx, NodeId id, note::KillReason reason);

// Forgets a worker's stop command, and lets the exit that waited for it be handled.
void release_stop_command(Context& ctx, NodeId id);

}  // namespace supd::engine::lifecycle
