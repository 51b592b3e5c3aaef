#include "link_lists.hpp"

#include <algorithm>

namespace supd::report {
namespace {

using engine::NodeId;
using engine::NodeRange;

constexpr size_t many = 32;

// The instances are sorted by name, so what holds the first and the last holds them all.
NodeId pool_of(const engine::State& state, NodeRange instances) {
    NodeId pool = instances.front();
    while (!engine::is_within(state, instances.back(), pool)) pool = state.nodes[pool].parent;
    return pool;
}

}  // namespace

LinkLists::LinkLists(const engine::State& state, NodeId top) : state_(state) {
    if (!has_any()) return;
    const auto count = [this](NodeRange range) {
        if (range.size() > many) ++times_listed_[{range.data(), range.size()}];
        return true;
    };
    engine::walk(state, top, [&](NodeId id) {
        const spec::Child& child = *state.nodes[id].spec;
        if (!child.worker) return;
        engine::links_of(state, id, count);
        for (const std::string& name : child.worker->monitors) count(engine::resolve_name(state, id, name));
    });
}

bool LinkLists::is_abridged(NodeRange range) const {
    return range.size() > many && times_listed_.at({range.data(), range.size()}) > many;
}

LinkLists::Lists LinkLists::of(NodeId child) const {
    Lists lists;
    if (!has_any()) return lists;
    const auto abridge = [&](NodeRange range, std::vector<NodeId>& list) {
        if (!is_abridged(range)) return false;
        const NodeId pool = pool_of(state_, range);
        if (std::ranges::count(list, pool) == 0) list.push_back(pool);
        lists.is_abridged = true;
        return true;
    };
    const std::vector<NodeId> partners =
        engine::links_of(state_, child, [&](NodeRange range) { return abridge(range, lists.links); });
    lists.links.insert(lists.links.end(), partners.begin(), partners.end());
    if (!state_.nodes[child].spec->worker) return lists;
    for (const std::string& name : state_.nodes[child].spec->worker->monitors) {
        const NodeRange watched = engine::resolve_name(state_, child, name);
        if (!abridge(watched, lists.monitors))
            lists.monitors.insert(lists.monitors.end(), watched.begin(), watched.end());
    }
    return lists;
}

}  // namespace supd::report
