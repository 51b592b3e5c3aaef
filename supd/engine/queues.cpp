#include "queues.hpp"

#include "waiters.hpp"

namespace supd::engine::queues {

void queue_start(Context& ctx, NodeId id, StartReason reason, bool in_order) {
    Node& n = ctx.node(id);
    clear_start(ctx, id);
    clear_finished(ctx, id);
    n.pending_start.reason = reason;
    n.pending_start.counts_as_restart = reason == StartReason::restart;
    if (n.parent == no_node) return;
    Supervision& above = ctx.supervision(n.parent);
    if (reason == StartReason::first) ++above.first_starts;
    n.pending_start.in_order = in_order;
    if (in_order) above.to_start.emplace(n.rank, id);
}

void clear_start(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    if (!n.pending_start) return;
    if (n.parent != no_node) {
        Supervision& above = ctx.supervision(n.parent);
        if (n.pending_start.reason == StartReason::first) --above.first_starts;
        if (n.pending_start.in_order) above.to_start.erase(n.rank);
        ctx.advance_later(n.parent);
    }
    if (is_down(n)) ctx.set_deadline(id, never);
    n.pending_start = {};
}

void cancel_start(Context& ctx, NodeId id, std::string_view because) {
    clear_start(ctx, id);
    if (!ctx.state.waiters.contains(id)) return;
    waiters::wake(ctx, id, WaitFor::ready, fmt::format("{} {}", ctx.node(id).name, because));
}

void queue_stop(Context& ctx, NodeId id, ExitReason reason) {
    Node& n = ctx.node(id);
    if (is_down(n)) return;
    n.pending_stop = reason;
    ctx.supervision(n.parent).to_stop.emplace(n.rank, id);
    ctx.advance_later(n.parent);
}

void clear_stop(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    if (!has_pending_stop(n)) return;
    n.pending_stop = ExitReason::none;
    ctx.supervision(n.parent).to_stop.erase(n.rank);
}

void queue_exit(Context& ctx, NodeId id, bool restart) {
    Node& n = ctx.node(id);
    n.state = ChildState::exit_queued;
    ctx.supervision(n.parent).exits.push_back({id, ctx.now, restart});
    ctx.advance_later(n.parent);
}

void clear_exit(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    if (n.state != ChildState::exit_queued) return;
    n.state = ChildState::down;
    std::erase_if(ctx.supervision(n.parent).exits, [&](const QueuedExit& exit) { return exit.child == id; });
    ctx.advance_later(n.parent);
}

void clear_finished(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    if (n.state != ChildState::finished_instance) return;
    n.state = ChildState::down;
    std::erase(ctx.supervision(n.parent).finished_instances, id);
}

}  // namespace supd::engine::queues
