#pragma once

#include "context.hpp"

// A supervisor's steps, in OTP's order, and the way from a child's exit to whoever must act on it.
namespace supd::engine::supervisor {

// Takes the supervisor's next step, if it has one that it can take now.
void advance(Context& ctx, NodeId id);

// Nothing of the child is left. Marks it as down, and tells the log, its monitors and its links.
void record_exit(Context& ctx, NodeId id);

// The same, and then its supervisor acts on the exit.
void child_is_down(Context& ctx, NodeId id);

}  // namespace supd::engine::supervisor
