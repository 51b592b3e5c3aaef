#pragma once

#include "context.hpp"

// A worker's `after_exit`. The worker is down while it runs, so its links, its monitors and its supervisor do
// not wait. Only the next start of that name does, and supd's exit.
namespace supd::engine::after_exit {

// The worker has just come down, and still has its pid.
void start(Context& ctx, NodeId id);

void handle(Context& ctx, const HookExited& event);

// A shutdown is to be over by then.
void hurry(Context& ctx, Time end_by);

Time next_deadline(const State& state);
void tick(Context& ctx);
void delay(Context& ctx, Duration time);

}  // namespace supd::engine::after_exit
