#pragma once

#include "context.hpp"

// Performs the tasks of a command, one after another, and answers the command at the end.
namespace supd::engine::tasks {

// Appends one task for each child, in the order that its supervisor would keep: children of a parallel
// supervisor share a task, and stops go last to first.
void append(Context& ctx, PendingCommand& command, TaskKind kind, const std::vector<NodeId>& in_start_order);

// Gives the targets that goal, which for an instance is always its removal, and appends their stops.
void stop_all(Context& ctx, PendingCommand& pending, const std::vector<NodeId>& targets, Goal goal);

// Takes the command's next step, unless it is still waiting for a child.
void advance(Context& ctx, RequestId request);

// Undoes `supctl stop` for `top` and all below it.
void resume_supervision(Context& ctx, NodeId top);

}  // namespace supd::engine::tasks
