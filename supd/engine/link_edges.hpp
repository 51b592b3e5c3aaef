#pragma once

#include "supd/engine/state.hpp"

// Keeps State::link_edges in step with the specs.
namespace supd::engine::link_edges {

void rebuild(State& state);

// These do nothing unless `supctl add` has made the node, since the tree file has the edges of all the
// others.
void add(State& state, NodeId id);
void remove(State& state, NodeId id);

}  // namespace supd::engine::link_edges
