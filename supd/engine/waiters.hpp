#pragma once

#include "context.hpp"

// The commands that wait for a child to be ready or down.
namespace supd::engine::waiters {

void add(Context& ctx, RequestId request, NodeId id, WaitFor condition);

// With an `error`, the condition will not come true, and the commands fail.
void wake(Context& ctx, NodeId id, WaitFor condition, const std::string& error = {});

}  // namespace supd::engine::waiters
