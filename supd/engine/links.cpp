#include <set>

#include "turn.hpp"

namespace supd::engine {

void Turn::index_ties() {
    std::set<std::tuple<std::string, std::string, bool>> ties;
    const auto gather = [&](const spec::Child& child) {
        if (!child.worker) return;
        for (const std::string& partner : child.worker->links) {
            ties.emplace(child.name, partner, true);
            ties.emplace(partner, child.name, true);
        }
        for (const std::string& watched : child.worker->monitors) ties.emplace(watched, child.name, false);
    };
    spec::walk(*node(root_node).spec, gather);
    for (const Node& n : state_.nodes) {
        if (n.spec && n.added) gather(*n.spec);
    }
    state_.ties.clear();
    for (const auto& [subject, listener, is_link] : ties)
        state_.ties.emplace(subject, LinkEdge{listener, is_link});
}

// Whether it has links or monitors that the tree file knows nothing of.
bool Turn::brought_ties(NodeId id) {
    const Node& n = node(id);
    if (!n.added || !n.spec->worker || is_instance(state_, id)) return false;
    return !n.spec->worker->links.empty() || !n.spec->worker->monitors.empty();
}

void Turn::spread_end(NodeId id) {
    const Node& n = node(id);
    const bool ran = n.spec->supervisor || n.pid != 0;
    if (ran) {
        for (const NodeId watcher : monitors_on(state_, id)) deliver(run_of(state_, watcher), id, false);
        // The first worker of a cascade has dealt with all the others, so each is visited once.
        if (n.spec->worker && is_abnormal(n.end) && n.end.why != ExitReason::link) cascade_from(id);
    }
    const auto [first, last] = state_.pending_exit_messages.equal_range(id);
    for (auto owed = first; owed != last; ++owed) deliver(owed->second, id, true);
    state_.pending_exit_messages.erase(first, last);

    auto& links = state_.user_links;
    for (auto link = links.lower_bound({id, 0}); link != links.end() && link->first.first == id;) {
        links.erase({link->first.second, id});
        link = links.erase(link);
    }
}

void Turn::cascade_from(NodeId origin) {
    if (state_.ties.empty() && state_.user_links.empty()) return;
    std::vector<NodeId> victims{origin};
    std::set<NodeId> visited{origin};
    for (size_t next = 0; next < victims.size(); ++next) {
        const NodeId victim = victims[next];
        for (const NodeId partner : links_of(state_, victim)) {
            Node& p = node(partner);
            if (!is_up(p) || !visited.insert(partner).second) continue;
            if (p.spec->worker->trap_exit) {
                state_.pending_exit_messages.emplace(victim, run_of(state_, partner));
            } else if (!is_being_stopped(state_, partner)) {  // which keeps its place in the order
                p.cause = node(origin).cause;
                note(Note::Kind::stopping, partner,
                     fmt::format("stopping {}, which is linked to {}", p.name, node(victim).name));
                stop_failed_worker(partner, ExitReason::link, node(victim).name);
                victims.push_back(partner);
            }
        }
    }
}

void Turn::deliver(Run to, NodeId about, bool from_link) {
    const Node* listener = node_of(state_, to);
    if (listener == nullptr || !is_up(*listener)) return;
    const Node& n = node(about);
    actions_.emplace_back(Deliver{to, from_link, n.pid, n.name, describe(n.end)});
}

}  // namespace supd::engine
