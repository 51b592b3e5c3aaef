#pragma once

#include "context.hpp"

// Gives back the time that a child has lost because supd itself was late.
namespace supd::engine::delays {

void handle(Context& ctx, const Delayed& event);
void handle(Context& ctx, const RunDelayed& event);

// `deadline` is the earliest of all.
bool is_timeout(const State& state, Time deadline);

}  // namespace supd::engine::delays
