#include "lifecycle.hpp"

#include <algorithm>

#include "job_times.hpp"
#include "main_process.hpp"
#include "postponed.hpp"
#include "queues.hpp"
#include "tree.hpp"
#include "unkillable.hpp"
#include "waiters.hpp"

namespace supd::engine::lifecycle {
namespace {

using note::KillReason;

// A supervisor that starts forgets its past restarts. Children that were stopped by hand stay down.
void start_children(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    const spec::Supervisor& rules = ctx.rules(id);
    Supervision& s = ctx.supervision(id);
    s.restarts.clear();
    s.first_failure = {};
    s.failed_worker.clear();
    s.last_id = 0;
    ctx.note(id, note::Starting{});
    while (rules.is_pool() && s.last_id < rules.instances)
        tree::create_instance(ctx, id, std::to_string(++s.last_id));
    for (const NodeId child : s.children) {
        Node& c = ctx.node(child);
        c.backoff_restarts = 0;
        const bool is_asked_for = ctx.state.asked_for_at_boot.erase(c.name) > 0 && !c.spec->is_scheduled();
        if (!is_supervised(c) || (!c.spec->autostart && !rules.is_pool() && !is_asked_for)) continue;
        c.cause = n.cause;
        c.failed_starts = 0;
        queues::queue_start(ctx, child, StartReason::first, !rules.starts_in_parallel());
        c.pending_start.counts_as_restart = n.pending_start.counts_as_restart;
        if (rules.starts_in_parallel()) start_if_due(ctx, child);
    }
    ctx.advance_later(id);
}

void start(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    enter(ctx, id, ChildState::starting);
    if (n.pending_start.counts_as_restart && n.pending_start.tries == 0 && n.serial != 0) ++n.restarts;
    if (n.pending_start.tries == 0 && is_out_of_retries(n)) n.failed_starts = 0;
    n.serial = ++ctx.state.last_serial;
    n.was_ready = false;
    if (n.spec->supervisor) return start_children(ctx, id);
    job_times::run_began(ctx, id);
    if (!n.spec->worker->watch.empty()) ctx.state.watched_since[id] = ctx.now;
    ctx.set_deadline(id, after(ctx.now, n.spec->worker->start_timeout));
    if (n.spec->worker->before_start.argv.empty())
        return ctx.emit(Spawn{subject_of(ctx.state, id), instance_args(ctx.state, id)});
    ctx.state.hooks.before_starts.insert(id);
    ctx.note(id, note::RunningBeforeStart{});
    ctx.emit(RunHook{subject_of(ctx.state, id), HookKind::before_start});
}

void begin_requested_stop(Context& ctx, NodeId id, ExitReason reason) {
    enter(ctx, id, ChildState::stopping);
    ctx.node(id).exit = {.reason = reason};
}

void stop_worker(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    if (n.spec->shutdown.brutal_kill) return kill(ctx, id, KillReason::brutal_kill);
    ctx.set_deadline(id, after(ctx.now, n.spec->shutdown.timeout));
    if (ctx.state.hooks.before_starts.contains(id)) {
        ctx.note(id, note::StoppingBeforeStart{});
        return ctx.emit(StopHook{run_of(ctx.state, id)});
    }
    if (was_requested(n.exit.reason)) {
        ctx.note(id, note::Stopping{n.exit.reason == ExitReason::with_supervisor &&
                                    ctx.rules(n.parent).stops_in_parallel()});
    }
    if (postponed::cancel(ctx, run_of(ctx.state, id)) || main_process::cancel(ctx, id)) return;
    // A stop command needs a process to talk to.
    if (n.pid == 0 || n.spec->worker->stop_command.argv.empty())
        return ctx.emit(Stop{subject_of(ctx.state, id)});
    ctx.state.stop_commands.emplace(id, StopCommand{});
    ctx.emit(RunStopCommand{subject_of(ctx.state, id)});
}

void kill_worker(Context& ctx, NodeId id) {
    const Run run = run_of(ctx.state, id);
    bool has_processes = !postponed::cancel(ctx, run);
    if (const auto command = ctx.state.stop_commands.find(id); command != ctx.state.stop_commands.end()) {
        const std::optional<Exited>& exit = command->second.exit;
        has_processes = !exit || exit->family_remains;
        ctx.emit(KillStopCommand{run});
        release_stop_command(ctx, id);
    }
    ctx.set_deadline(id, after(ctx.now, time_for_kill_to_work));
    if (ctx.state.hooks.before_starts.contains(id)) return ctx.emit(KillHook{run, HookKind::before_start});
    main_process::cancel(ctx, id);
    if (has_processes) ctx.emit(Kill{run});
}

void kill_children(Context& ctx, NodeId id) {
    ctx.set_deadline(id, never);
    const std::vector<NodeId>& children = ctx.supervision(id).children;
    for (auto child = children.rbegin(); child != children.rend(); ++child) {
        Node& c = ctx.node(*child);
        queues::cancel_start(ctx, *child, "was not started, as its supervisor was killed");
        queues::clear_exit(ctx, *child);
        if (is_down(c)) continue;
        c.cause = ctx.node(id).cause;
        kill(ctx, *child, KillReason::supervisor_killed);
        c.state = ChildState::stopping;  // even if it was exiting by itself, nothing is to restart it
    }
    ctx.advance_later(id);
}

}  // namespace

void enter(Context& ctx, NodeId id, ChildState next) {
    Node& n = ctx.node(id);
    if (n.parent != no_node) {
        Supervision& above = ctx.supervision(n.parent);
        if (is_down(n)) ++above.active;
        if (next == ChildState::down) --above.active;
        if (is_running(n)) {
            const Duration uptime = ctx.now - n.since;
            if (uptime >= ctx.rules(n.parent).period) n.backoff_restarts = 0;
            if (uptime >= crash_loop_uptime) n.crash_loop_restarts = 0;
        }
    }
    if (n.state == ChildState::stop_announced) ctx.state.stop_announcements.erase(id);
    ctx.state.min_uptimes.erase(id);
    if (next == ChildState::down) {
        ctx.state.hooks.before_starts.erase(id);
        ctx.state.handovers.erase(id);
    }
    n.state = next;
    n.since = ctx.now;
    ctx.set_deadline(id, never);
}

void start_if_due(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    if (n.pending_start.in_order) return ctx.advance_later(n.parent);
    if (n.pending_start) start_unless_held_back(ctx, id);
}

void start_unless_held_back(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    if (n.state != ChildState::down || n.awaits_reload) return;
    if (ctx.now < n.pending_start.not_before) return ctx.set_deadline(id, n.pending_start.not_before);
    if (n.exit.unkillable) return unkillable::hold_start(ctx, id);
    if (ctx.state.hooks.after_exits.contains(n.name) || waits_for_owned_instances(ctx.state, id)) return;
    start(ctx, id);
}

void meet_ready_condition(Context& ctx, NodeId id) {
    const spec::Worker& worker = *ctx.node(id).spec->worker;
    if (worker.min_uptime == Duration::zero()) return become_ready(ctx, id);
    if (!ctx.state.min_uptimes.emplace(id, ctx.now).second) return;
    ctx.set_deadline(id, after(ctx.now, worker.min_uptime));
    // A program that hangs has not stayed up either.
    if (has_checks(worker)) ctx.emit(StartChecks{subject_of(ctx.state, id)});
}

void become_ready(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    const Duration took = ctx.now - n.since;
    n.failed_starts = 0;  // for the note
    enter(ctx, id, ChildState::running);
    ctx.note(id, note::Ready{took});
    if (n.spec->worker && has_checks(*n.spec->worker)) ctx.emit(StartChecks{subject_of(ctx.state, id)});
    complete_start(ctx, id);
    for (const NodeId child : children_of(ctx.state, id)) job_times::update(ctx, child);
    if (id == root_node && !is_shutting_down(ctx.state)) ctx.emit(TreeUp{});
}

void complete_start(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    n.was_ready = true;
    n.failed_starts = 0;
    // If it is about to be stopped, the pending start is the one that follows that stop.
    if (has_pending_stop(n) || n.state == ChildState::stopping) return;
    queues::clear_start(ctx, id);
    waiters::wake(ctx, id, WaitFor::ready);
}

void begin_exit(Context& ctx, NodeId id, ExitInfo exit) {
    enter(ctx, id, ChildState::exiting);
    ctx.node(id).exit = std::move(exit);
}

void stop_failed_worker(Context& ctx, NodeId id, ExitReason reason, std::string detail) {
    begin_exit(ctx, id, {.reason = reason, .detail = std::move(detail)});
    stop_worker(ctx, id);
}

void request_stop(Context& ctx, NodeId id, ExitReason reason) {
    Node& n = ctx.node(id);
    if (is_down(n) || n.state == ChildState::stopping) return;
    const bool was_up = is_up(n);
    if (was_up) begin_requested_stop(ctx, id, reason);
    n.state = ChildState::stopping;  // one that was exiting keeps its own reason and deadline
    if (n.spec->worker) {
        if (was_up) stop_worker(ctx, id);
        return;
    }
    if (was_up) ctx.note(id, note::Stopping{.for_shutdown = reason == ExitReason::by_shutdown});
    if (n.spec->shutdown.brutal_kill) return kill(ctx, id, KillReason::brutal_kill);
    if (!n.exit.killed) ctx.set_deadline(id, std::min(n.deadline, after(ctx.now, n.spec->shutdown.timeout)));
    if (was_up) stop_children(ctx, id);
}

void stop_children(Context& ctx, NodeId supervisor) {
    // Oldest first, for those that stop at once: the kernel looks for an exited child from the oldest on, so
    // reaping them in any other order takes quadratic time. The others are taken from the end of `to_stop`.
    for (const NodeId child : ctx.supervision(supervisor).children) {
        queues::cancel_start(ctx, child, "was not started, as its supervisor is stopping");
        queues::clear_exit(ctx, child);
        if (is_down(ctx.node(child))) continue;
        ctx.node(child).cause = ctx.node(supervisor).cause;
        if (ctx.rules(supervisor).stops_in_parallel()) {
            request_stop(ctx, child, ExitReason::with_supervisor);
        } else {
            queues::queue_stop(ctx, child, ExitReason::with_supervisor);
        }
    }
    ctx.advance_later(supervisor);
}

void kill(Context& ctx, NodeId id, KillReason reason) {
    Node& n = ctx.node(id);
    if (is_down(n) || (is_stopping(n) && n.exit.killed)) return;
    if (is_up(n)) {
        begin_requested_stop(
            ctx, id,
            reason == KillReason::supervisor_killed ? ExitReason::with_supervisor : ExitReason::by_user);
    }
    n.exit.killed = true;
    ctx.note(id, note::Killing{reason, ctx.now - n.since, n.exit.main_exited});
    if (n.spec->worker) return kill_worker(ctx, id);
    kill_children(ctx, id);
}

void release_stop_command(Context& ctx, NodeId id) {
    const StopCommand command = std::move(ctx.state.stop_commands.extract(id).mapped());
    if (!command.exit) return;
    ctx.set_deadline(id, std::max(command.kill_at, ctx.now));
    ctx.follow_ups.emplace_back(*command.exit);
}

}  // namespace supd::engine::lifecycle
