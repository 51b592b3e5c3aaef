#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/spec/tree.hpp"

namespace supd::spec {

// A child's position in a tree. The tree must outlive it.
struct TreePosition {
    const Child* child = nullptr;
    const Child* parent = nullptr;
    std::string pools;  // "/POOL/TEMPLATE" for each pool above it; if this changes, it is a new child
};
using TreeIndex = std::unordered_map<std::string_view, TreePosition>;

TreeIndex index_tree(const Child& root);

// The `pools` of `child`, given those of its parent.
std::string pools_within(const std::string& pools, const Child& parent, const Child& child);

// Whether both are workers, both are pools, or both are ordinary supervisors.
bool same_kind(const Child& a, const Child& b);

// The key in the tree file for a field of the spec. Most have the same name.
std::string_view key_of_field(std::string_view field);

SUPD_ENUM(ChangeKind, remove, add, restart, move, scale, update, reorder);

struct Change {
    using Kind = ChangeKind;
    Kind kind = Kind::add;
    std::string name;
    std::string text;
};

// The removals in stop order, then the other changes in start order.
std::vector<Change> diff(const Child& before, const Child& after);

// The same, when a rolling reload has left some pools with instances that differ from `before`. `instances`
// has the specs of all the instances of those pools.
std::vector<Change> diff(const Child& before, const Child& after, const std::vector<ChildPtr>& instances);

// Instances can be replaced one at a time only by others of the same name and kind.
Result<> check_rollable(const Child& before, const Child& after);

// The lines that a reload prints about [daemon]. shutdown_timeout has none, as it shows as an update of root.
std::vector<std::string> diff(const Daemon& before, const Daemon& after);

}  // namespace supd::spec
