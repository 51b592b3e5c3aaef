#include "file_changes.hpp"

#include <algorithm>

#include "lifecycle.hpp"
#include "queues.hpp"

namespace supd::engine::file_changes {
namespace {

// A pool that is down has no instances, and stands for them.
NodeId pool_without_instances(const State& state, std::string_view instance) {
    const std::string_view name = instance.substr(0, instance.find('@'));
    NodeId found = no_node;
    for (const auto& [id, supervision] : state.supervisions) {
        const Node& pool = state.nodes[id];
        if (!pool.spec->is_pool() || !is_down(pool) ||
            !instance.substr(name.size()).starts_with(suffix_of(pool)))
            continue;
        spec::walk(*pool.spec, [&, pool_id = id](const spec::Child& child) {
            if (child.name == name && child.worker && !child.worker->watch.empty()) found = pool_id;
        });
    }
    return found;
}

// For a worker with no `watch`, which `--dev` names once it has failed, a change only ends a backoff. What
// the failed run has written itself does not count, or each try would bring about the next.
bool is_concerned(const State& state, NodeId worker, Time changed_at) {
    if (const auto since = state.watched_since.find(worker); since != state.watched_since.end())
        return changed_at >= since->second;
    const Node& n = state.nodes[worker];
    return is_down(n) && is_failure(n.exit) && n.pending_start && changed_at >= n.since;
}

// The worker, or the highest supervisor that it is down with. `no_node` if the change is no reason to start
// either: a run that began after it has seen it, and so will one that a command or a reload is about to
// start.
NodeId child_to_restart(const State& state, const std::string& worker, Time changed_at) {
    NodeId target = find(state, worker);
    if (target == no_node) {
        target = pool_without_instances(state, worker);
    } else if (!is_concerned(state, target, changed_at)) {
        return no_node;
    }
    for (NodeId id = target; id != no_node; id = state.nodes[id].parent) {
        const Node& n = state.nodes[id];
        if (!is_supervised(n) || n.awaits_reload) return no_node;
        if (!is_up(n) || has_pending_stop(n)) target = id;
    }
    return target == root_node ? no_node : target;
}

// It has crashed, and its supervisor is about to restart it, perhaps with its siblings.
bool awaits_its_supervisor(const Node& n) {
    const bool has_crashed =
        n.state == ChildState::exit_queued || (n.state == ChildState::exiting && n.was_ready);
    return has_crashed && needs_restart(*n.spec, n.exit);
}

bool needs_new_start(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    if (has_pending_stop(n) || n.state == ChildState::stopping || awaits_its_supervisor(n)) return false;
    if (is_down(n) && n.pending_start) return ctx.now < n.pending_start.not_before;
    if (is_up(n) || is_failure(n.exit) || n.pending_start) return true;
    // A job that was run by hand, or that a pool was given, is not repeated unasked.
    return n.exit.reason == ExitReason::finished && n.spec->autostart && !is_instance(ctx.state, id);
}

// The change may be the cure, so the child's record is wiped, as for a start by hand.
void end_backoff(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    n.backoff_restarts = n.crash_loop_restarts = 0;
    n.pending_start.not_before = {};
    if (!n.pending_start.in_order) return;
    for (const auto& [rank, sibling] : ctx.supervision(n.parent).to_start)
        ctx.node(sibling).pending_start.not_before = {};
}

void restart(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    queues::clear_exit(ctx, id);
    // A pending start keeps its reason, as its supervisor or a command may be waiting for it.
    if (!n.pending_start)
        queues::queue_start(ctx, id, StartReason::command, restarts_groups(ctx.rules(n.parent).strategy));
    if (!is_down(n) || n.pending_start.tries > 0) n.pending_start.counts_as_restart = false;
    n.pending_start.tries = n.failed_starts = 0;
    lifecycle::request_stop(ctx, id, ExitReason::by_watch);
}

}  // namespace

// All are told to stop before any starts, so that siblings which start in order do so here too.
void handle(Context& ctx, const FilesChanged& event) {
    if (is_shutting_down(ctx.state)) return;
    std::set<NodeId> targets;
    for (const std::string& worker : event.workers)
        targets.insert(child_to_restart(ctx.state, worker, event.at));
    targets.erase(no_node);
    Cause cause = 0;
    for (const NodeId id : targets) {
        if (needs_new_start(ctx, id)) {
            if (cause == 0) cause = ctx.new_cause();
            ctx.node(id).cause = cause;
            ctx.note(id, note::FilesChanged{event.files, !is_down(ctx.node(id))});
            restart(ctx, id);
        }
        end_backoff(ctx, id);
    }
    for (const NodeId id : targets) lifecycle::start_if_due(ctx, id);
}

}  // namespace supd::engine::file_changes
