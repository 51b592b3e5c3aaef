#pragma once

#include "context.hpp"

// An extra instance keeps its pool at full size while a roll replaces the others. If the roll leaves one of
// those down, the extra instance stays until that one is running again.
namespace supd::engine::extra_instances {

// Makes one with the arguments of `model`. It does not start it.
Result<NodeId> add(Context& ctx, NodeId model);

// Those that take no other's place. `newest` does not make up for instances that the pool lacked before it.
std::vector<NodeId> spare(Context& ctx, NodeId pool, NodeId newest = no_node);

// Stops the spare ones that an earlier roll has left. Does nothing for a supervisor that has none.
void remove_spare(Context& ctx, NodeId supervisor);

// `scale` makes them ordinary instances, except one that a roll still needs and whose number is above
// `count`.
bool outlasts_scale(const State& state, NodeId id, uint32_t count);

}  // namespace supd::engine::extra_instances
