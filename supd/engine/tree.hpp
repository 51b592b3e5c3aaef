#pragma once

#include "context.hpp"

// The shape of the tree: its nodes, their names and their order.
namespace supd::engine::tree {

// Whether this supervisor can be given that many more nodes now.
Result<> check_room(Context& ctx, NodeId supervisor, size_t more);

// A node alone, with no supervisor and no children yet.
NodeId create_detached(Context& ctx, const spec::ChildPtr& spec, const std::string& suffix);
// A node and all that its spec has below it. A pool's instances come only when the pool starts.
NodeId create(Context& ctx, const spec::ChildPtr& spec, NodeId parent, const std::string& suffix);
void create_children(Context& ctx, NodeId id);
NodeId create_instance(Context& ctx, NodeId pool, const std::string& id);

void attach(Context& ctx, NodeId id, NodeId parent);  // as the last child
void detach(Context& ctx, NodeId id);
void reorder(Context& ctx, NodeId supervisor, std::vector<NodeId> children);
size_t index_among_siblings(Context& ctx, NodeId id);

// Whether a worker's stored descriptors and scratch directory wait for a successor of the same name.
enum class SavedState : uint8_t { drop, keep };

// Takes a node that is down, and all below it, out of the tree.
void remove(Context& ctx, NodeId id, SavedState saved_state = SavedState::drop);

// When a supervisor has come down: removes its instances and the children that were added by hand, and
// undoes `scale`.
void remove_dynamic_children(Context& ctx, NodeId supervisor);

// Lists an instance that nothing is going to start as finished. Does nothing for any other child.
void mark_finished(Context& ctx, NodeId id);

}  // namespace supd::engine::tree
