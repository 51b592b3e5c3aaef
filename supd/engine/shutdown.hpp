#pragma once

#include "context.hpp"

// How supd itself ends: the signals that it gets, the foreground command, and its exit status.
namespace supd::engine::shutdown {

void handle(Context& ctx, const Signalled& event);
void handle(Context& ctx, const ForegroundExited& event);
void handle(Context& ctx, const ForegroundSwept& event);

// If the foreground command has processes, this stops it and returns true. `command` then comes back as an
// event once they have gone.
bool wait_for_foreground(Context& ctx, const Command& command, bool force);

void stop_tree(Context& ctx, Cause cause, bool force);

// Starts or stops the foreground command, and finishes supd, when the tree's state calls for that.
void advance(Context& ctx);

void tick(Context& ctx);

}  // namespace supd::engine::shutdown
