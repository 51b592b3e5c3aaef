#include <algorithm>

#include "supd/base/bounds.hpp"
#include "turn.hpp"

namespace supd::engine {
namespace {

auto place_in_index(State& state, const std::string& name) {
    return std::ranges::lower_bound(state.by_name, name, {},
                                    [&](NodeId id) -> const std::string& { return state.nodes[id].name; });
}

}  // namespace

NodeId Turn::create_bare(const spec::ChildPtr& spec, const std::string& suffix) {
    auto id = static_cast<NodeId>(state_.nodes.size());
    if (state_.free_nodes.empty()) {
        state_.nodes.emplace_back();
    } else {
        id = state_.free_nodes.back();
        state_.free_nodes.pop_back();
    }
    Node& n = node(id);
    n.spec = spec;
    n.name = spec->name + suffix;
    n.since = now_;
    state_.by_name.insert(place_in_index(state_, n.name), id);
    if (spec->supervisor) state_.supervisions.emplace(id, Supervision{});
    return id;
}

NodeId Turn::create(const spec::ChildPtr& spec, NodeId parent, const std::string& suffix) {
    const NodeId id = create_bare(spec, suffix);
    if (parent != no_node) attach(id, parent);
    if (spec->supervisor && !spec->is_pool()) {
        for (const spec::ChildPtr& child : spec->supervisor->children) create(child, id, suffix);
    }
    return id;
}

NodeId Turn::create_instance(NodeId pool, const std::string& id) {
    return create(rules(pool).children.front(), pool, fmt::format("{}@{}", suffix_of(node(pool)), id));
}

void Turn::attach(NodeId id, NodeId parent) {
    Supervision& above = supervision(parent);
    node(id).parent = parent;
    node(id).rank = above.next_rank++;
    above.children.push_back(id);
    if (node(id).phase != Phase::down) ++above.active;
}

std::vector<NodeId>::const_iterator Turn::place_among_siblings(NodeId id) {
    return std::ranges::lower_bound(supervision(node(id).parent).children, node(id).rank, {},
                                    [&](NodeId sibling) { return node(sibling).rank; });
}

void Turn::detach(NodeId id) {
    Node& n = node(id);
    cancel_start(id, "left its supervisor before it was ready");
    clear_stop(id);
    forget_death(id);
    unshelve(id);
    Supervision& above = supervision(n.parent);
    above.children.erase(place_among_siblings(id));
    if (n.phase != Phase::down) --above.active;
    attend(n.parent);
    n.parent = no_node;
}

void Turn::erase(NodeId id, bool for_good) {
    if (brought_ties(id)) ties_changed_ = true;
    detach(id);
    release(id, for_good);
}

void Turn::release(NodeId id, bool for_good) {
    Node& n = node(id);
    for (const NodeId child : children_of(state_, id)) release(child, for_good);
    wake_waiters(id, true, fmt::format("{} was removed before it was ready", n.name));
    wake_waiters(id, false);
    set_deadline(id, never);
    if (n.spec->worker && (for_good || n.added)) actions_.emplace_back(Forget{n.name});
    state_.by_name.erase(place_in_index(state_, n.name));
    state_.supervisions.erase(id);
    state_.instance_args.erase(id);
    state_.free_nodes.push_back(id);
    n = Node{};
}

// A pool's own instances come back under the same names, so their saved state stays.
void Turn::drop_dynamic_children(NodeId supervisor) {
    const std::vector<NodeId> children = supervision(supervisor).children;
    for (auto child = children.rbegin(); child != children.rend(); ++child) {
        if (node(*child).added || rules(supervisor).is_pool()) erase(*child, node(*child).added);
    }
}

// An instance that has ended stays on show, but a pool of short jobs must not grow for ever.
void Turn::shelve(NodeId id) {
    Node& n = node(id);
    const bool at_rest = n.phase == Phase::down && n.due == StartReason::none && !n.death_waits;
    if (!at_rest || n.shelved || !is_instance(state_, id)) return;
    n.shelved = true;
    std::vector<NodeId>& ended = supervision(n.parent).ended_instances;
    ended.push_back(id);
    if (ended.size() > bounds::ended_instances) erase(ended.front());
}

void Turn::unshelve(NodeId id) {
    if (!node(id).shelved) return;
    node(id).shelved = false;
    std::erase(supervision(node(id).parent).ended_instances, id);
}

}  // namespace supd::engine
