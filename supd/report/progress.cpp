#include "supd/report/progress.hpp"

#include <algorithm>

#include "supd/engine/query.hpp"

namespace supd::report {
namespace {

using namespace engine;

// Follows the tree down, or along a queue, to the worker that holds `id` up.
std::string obstacle(const State& state, NodeId id, Time now) {
    const Node& n = state.nodes[id];
    if (is_down(n) && now < n.pending_start.not_before) {
        return fmt::format("the next try of {}, in {}", n.name,
                           format_duration(n.pending_start.not_before - now));
    }
    if (n.exit.unkillable) return fmt::format("{} to exit; KILL has not ended it", n.name);
    if (state.hooks.after_exits.contains(n.name)) return "the after_exit of " + n.name;
    if (waits_for_owned_instances(state, id))
        return obstacle(state, state.owners.by_owner.at(n.name).begin()->second, now);
    if (n.state == ChildState::starting && state.hooks.before_starts.contains(id))
        return "the before_start of " + n.name;
    const bool is_queued = is_down(n) ? n.pending_start.in_order : is_up(n) && has_pending_stop(n);
    for (const NodeId other : children_of(state, is_queued ? n.parent : id)) {
        const Node& o = state.nodes[other];
        const bool is_starting = o.state == ChildState::starting ||
                                 (o.pending_start && (now < o.pending_start.not_before ||
                                                      state.hooks.after_exits.contains(o.name) ||
                                                      waits_for_owned_instances(state, other)));
        if (is_stopping(o) || (is_starting && !has_pending_stop(o))) return obstacle(state, other, now);
    }
    if (state.min_uptimes.contains(id))
        return fmt::format("{} to stay up for another {}", n.name, format_duration(n.deadline - now));
    if (!is_stopping(n)) return fmt::format("{} to be ready", n.name);
    if (n.exit.killed || n.deadline == never) return fmt::format("{} to stop", n.name);
    return fmt::format("{} to stop (KILL in {})", n.name, format_duration(n.deadline - now));
}

}  // namespace

std::string waiting_for(const State& state, RequestId request, Time now) {
    if (std::ranges::count(state.foreground.shutdowns, request, &Command::request) > 0)
        return "COMMAND to end";
    const auto waiter =
        std::ranges::find_if(state.waiters, [&](const auto& each) { return each.second.request == request; });
    if (waiter == state.waiters.end()) return "an earlier command";
    if (waiter->second.condition == WaitFor::reloaded)
        return "the reload_command of " + state.nodes[waiter->first].name;
    return obstacle(state, waiter->first, now);
}

}  // namespace supd::report
