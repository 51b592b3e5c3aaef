#pragma once

#include "context.hpp"

// The commands that wait for a child to be ready or down.
namespace supd::engine::waiters {

void add(Context& ctx, RequestId request, NodeId id, WaitFor condition);

// With an `error`, the condition will not come true, and the commands fail.
void wake(Context& ctx, NodeId id, WaitFor condition, const std::string& error = {});

// Tells the commands that wait for this child to be ready which worker has kept it from that.
void report_failed_start(Context& ctx, NodeId id);

// Whether a command will remove this child if its start fails.
bool will_discard(const State& state, NodeId id);

// Gives the notice to the command that has caused what is happening to this child, if one has.
void add_notice(Context& ctx, NodeId id, const std::string& notice);

}  // namespace supd::engine::waiters
