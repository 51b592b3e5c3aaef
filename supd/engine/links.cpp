#include "links.hpp"

#include <algorithm>
#include <set>

#include "lifecycle.hpp"
#include "owners.hpp"

namespace supd::engine::links {
namespace {

void deliver(Context& ctx, Run to, NodeId about, bool from_link, bool even_if_stopping = false) {
    const Node* recipient = node_of(ctx.state, to);
    if (recipient == nullptr || (!is_up(*recipient) && !even_if_stopping)) return;
    if (!is_up(*recipient) && recipient->exit.killed) return;   // it will read no more
    if (!recipient->spec->worker->receives_messages()) return;  // it is outdated, and has no pipe for them
    const Node& n = ctx.node(about);
    ctx.emit(Deliver{subject_of(ctx.state, to.node),
                     {from_link, n.pid, n.name, describe(n.exit), summary_of(n.exit)},
                     even_if_stopping});
}

bool traps_exits(const Node& node) { return node.spec->worker && node.spec->worker->trap_exit; }

// As in Erlang, these hear of every end. A server that is stopping may be waiting for its last jobs.
void tell_owner_and_instances(Context& ctx, NodeId id) {
    std::vector<NodeId> partners = instances_owned_by(ctx.state, id);
    std::erase_if(partners, [&](NodeId each) { return !is_linked_instance_of(ctx.state, id, each); });
    if (const NodeId owner = linked_owner_of(ctx.state, id); owner != no_node) partners.push_back(owner);
    for (const NodeId partner : partners) {
        const Node& p = ctx.node(partner);
        if (traps_exits(p) && (is_up(p) || !p.exit.main_exited))
            deliver(ctx, run_of(ctx.state, partner), id, true, true);
    }
}

bool has_unlinked_any(const State& state, NodeId id) {
    const auto& links = state.user_links;
    return std::any_of(links.lower_bound({id, 0}), links.lower_bound({id + 1, 0}),
                       [](const auto& link) { return !link.second; });
}

// Whether the end of this child passes along its links, and not only to its owner.
bool breaks_links(const State& state, NodeId id) {
    const Node& n = state.nodes[id];
    return n.spec->worker && n.pid != 0 && is_abnormal(n.exit) && !is_on_trial(state, id);
}

// Follows the links breadth first from the child that failed. Each worker is visited once, so a cycle ends.
void stop_linked_workers(Context& ctx, NodeId origin) {
    State& state = ctx.state;
    if (state.link_edges.empty() && state.user_links.empty() && state.owners.by_instance.empty()) return;
    std::vector<NodeId> failed{origin};
    std::set<NodeId> visited{origin};
    std::set<std::pair<const NodeId*, size_t>> visited_ranges;
    for (size_t next = 0; next < failed.size(); ++next) {
        const NodeId source = failed[next];
        const auto was_visited = [&](NodeRange range) {
            if (range.size() <= 1) return false;
            const std::pair key{range.data(), range.size()};
            // `supctl unlink` may keep this source from a part of the range, which another can still reach.
            if (has_unlinked_any(state, source) || ctx.node(source).spec->is_scheduled())
                return visited_ranges.contains(key);
            return !visited_ranges.insert(key).second;
        };
        const bool only_owner = source == origin && !breaks_links(state, origin);
        for (const NodeId partner : only_owner ? std::vector{linked_owner_of(state, origin)}
                                               : links_of(state, source, was_visited)) {
            Node& p = ctx.node(partner);
            if (!is_up(p) || !p.spec->worker || !visited.insert(partner).second) continue;
            if (p.spec->worker->trap_exit) {
                state.pending_exit_messages.emplace(source, run_of(state, partner));
            } else if (ctx.node(source).spec->is_scheduled()) {
                visited.erase(partner);  // a failed run restarts nothing, but another link may reach it
            } else if (!is_being_stopped(state, partner)) {  // such a one stops in its supervisor's order
                p.cause = ctx.node(origin).cause;
                ctx.note(partner, note::LinkBroken{ctx.node(source).name});
                lifecycle::stop_failed_worker(ctx, partner, ExitReason::link, ctx.node(source).name);
                if (owns(state, source, partner)) owners::give_up(ctx, partner);
                failed.push_back(partner);
            }
        }
    }
}

void drop_user_links(State& state, NodeId id) {
    auto& links = state.user_links;
    for (auto link = links.lower_bound({id, 0}); link != links.end() && link->first.first == id;) {
        links.erase({link->first.second, id});
        link = links.erase(link);
    }
}

}  // namespace

void propagate_exit(Context& ctx, NodeId id) {
    State& state = ctx.state;
    const Node& n = ctx.node(id);
    const bool ran = n.spec->supervisor || n.pid != 0;
    if (ran) {
        for (const NodeId watcher : monitors_on(state, id)) deliver(ctx, run_of(state, watcher), id, false);
    }
    const NodeId owner = linked_owner_of(state, id);
    const bool passes_on = breaks_links(state, id) || (owner != no_node && is_failure(n.exit));
    // If a link stopped this worker, the one that crashed has reached all the others already.
    if (passes_on && n.exit.reason != ExitReason::link) stop_linked_workers(ctx, id);
    tell_owner_and_instances(ctx, id);
    const auto [first, last] = state.pending_exit_messages.equal_range(id);
    for (auto message = first; message != last; ++message) {
        const NodeId to = message->second.node;
        if (to != owner && !is_linked_instance_of(state, id, to)) deliver(ctx, message->second, id, true);
    }
    state.pending_exit_messages.erase(first, last);
    drop_user_links(state, id);
}

bool set_owner_link(Context& ctx, NodeId a, NodeId b, bool linked) {
    if (owns(ctx.state, b, a)) std::swap(a, b);
    if (!owns(ctx.state, a, b) || is_down(ctx.node(a))) return false;
    ctx.state.owners.by_instance.at(b).is_linked = linked;
    return true;
}

void set_user_link(Context& ctx, NodeId a, NodeId b, bool linked) {
    ctx.state.user_links[{a, b}] = linked;
    ctx.state.user_links[{b, a}] = linked;
}

}  // namespace supd::engine::links
