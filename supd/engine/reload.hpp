#pragma once

#include "context.hpp"

// Fits the running tree to State::next_root. A child is the same in both trees if it has the same name, is of
// the same kind, and is in the same pools. A rolling reload leaves each instance that it would have to stop
// running, with its old spec, and so outdated. Each node is compared by its own spec, so a later reload sees
// that.
namespace supd::engine::reload {

// The children that must be down before `apply`, in start order. They stop under their old spec.
std::vector<NodeId> children_to_stop(Context& ctx);

// Changes the tree's shape and specs, all at once. Gives the children that are now to start, in start order.
std::vector<NodeId> apply(Context& ctx);

// In place of `apply`, once root is down: nothing below root is kept, so its next start is as a boot.
void replace_tree(Context& ctx);

// Gives an outdated instance that is down the spec of its pool.
void renew(Context& ctx, NodeId instance);

void abandon(Context& ctx);

}  // namespace supd::engine::reload
