#include "worker.hpp"

#include <algorithm>

#include "after_exit.hpp"
#include "job_times.hpp"
#include "lifecycle.hpp"
#include "main_process.hpp"
#include "postponed.hpp"
#include "supd/base/text.hpp"
#include "supervisor.hpp"
#include "unkillable.hpp"

namespace supd::engine::worker {
namespace {

// A program that daemonizes, or finds nothing to do, exits as soon as it has read its configuration.
constexpr Duration longest_immediate_run = 5s;

// A stop command usually exits just after its worker. It must not run on beside the worker's successor.
constexpr Duration longest_wait_for_stop_command = 1s;

Node* node_with(Context& ctx, Run run) {
    return node_of(ctx.state, run) != nullptr ? &ctx.node(run.node) : nullptr;
}

StopCommand* stop_command_of(Context& ctx, NodeId id) {
    const auto found = ctx.state.stop_commands.find(id);
    return found == ctx.state.stop_commands.end() ? nullptr : &found->second;
}

// A failed start is part of whatever asked for that start, unless that was the boot.
void give_failed_start_a_cause(Context& ctx, Node& n) {
    if (n.cause == 0) n.cause = ctx.new_cause();
}

std::string describe_short_uptime(Context& ctx, NodeId id) {
    const auto began = ctx.state.min_uptimes.find(id);
    if (began == ctx.state.min_uptimes.end()) return {};
    return fmt::format("it stayed up for {} of its min_uptime of {}",
                       format_duration(ctx.now - began->second),
                       format_duration(ctx.node(id).spec->worker->min_uptime));
}

void exited_by_itself(Context& ctx, const Exited& event) {
    Node& n = ctx.node(event.run.node);
    // A script can notice that its child was killed, and exit 0 before the kernel has killed it too.
    const bool is_over_limit = event.oom_kill == OomKill::memory_max;
    const ExitReason reason = is_over_limit ? ExitReason::memory_max
                                            : classify_exit(*n.spec, n.was_ready, event.code, event.signal);
    const bool is_meant_to_exit = n.spec->worker->ready.kind == spec::Ready::Kind::exit;
    const bool was_immediate = !is_meant_to_exit && ctx.now - n.since < longest_immediate_run;
    const bool daemonized = was_immediate && event.family_remains && event.code == 0 && event.signal == 0 &&
                            n.spec->worker->exec_context.pid_file.empty();
    main_process::cancel(ctx, event.run.node);
    if (!has_pending_stop(n)) {
        if (n.was_ready) n.cause = ctx.new_cause();
        if (reason != ExitReason::finished) give_failed_start_a_cause(ctx, n);
    }
    if (is_over_limit) {
        return lifecycle::begin_exit(
            ctx, event.run.node,
            {.reason = reason, .oom_killed = true, .detail = "the kernel's OOM killer ended it"});
    }
    const std::string detail = main_process::why_nobody_took_over(ctx.state, event);
    lifecycle::begin_exit(ctx, event.run.node,
                          {.reason = reason,
                           .daemonized = daemonized,
                           .was_immediate = was_immediate,
                           .oom_killed = event.oom_kill != OomKill::none,
                           .detail = detail.empty() ? describe_short_uptime(ctx, event.run.node) : detail});
}

// For the other conditions, the daemon gives the last answer.
std::string missing_sign_of_readiness(const spec::Ready& ready) {
    if (ready.kind == spec::Ready::Kind::notify) return "it never sent READY=1";
    if (ready.kind == spec::Ready::Kind::fd)
        return fmt::format("it wrote no newline to descriptor {}", ready.fd);
    return ready.kind == spec::Ready::Kind::exit ? "it had not exited" : "";
}

// A supervisor process has no timeout by default, as it enforces its workers' own. Once it has exited, that
// holds only for as long as something of it is left that keeps asking for more time.
bool has_bounded_sweep(const Node& n) {
    return n.spec->is_supervisor_process() && n.spec->shutdown.timeout == forever;
}

void end_leftovers(Context& ctx, const Exited& event, bool by_itself) {
    const NodeId id = event.run.node;
    const Node& n = ctx.node(id);
    if (n.exit.killed) return ctx.emit(Kill{event.run});
    if (n.spec->shutdown.brutal_kill) return lifecycle::kill(ctx, id, note::KillReason::main_exited);
    if (by_itself) ctx.set_deadline(id, after(ctx.now, n.spec->shutdown.timeout));
    if (has_bounded_sweep(n)) ctx.set_deadline(id, after(ctx.now, supervisor_process_sweep_time));
    // At memory_max the kernel has killed the rest too, so nothing was left behind.
    if (event.oom_kill != OomKill::memory_max)
        ctx.note(id, note::Sweeping{by_itself, event.code, event.signal});
    // What is left of a supervisor process may be stopping its workers in order.
    ctx.emit(Sweep{event.run, n.spec->is_supervisor_process()});
}

void run_is_over(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    // The start of a `ready = "exit"` worker is complete only now, with nothing of it left.
    if (n.exit.reason == ExitReason::finished && !n.was_ready) lifecycle::complete_start(ctx, id);
    supervisor::child_is_down(ctx, id);
}

bool is_unkillable(Context& ctx, Run run) { return ctx.state.unkillable.by_run.contains(run); }

void unkillable_run_is_over(Context& ctx, Run run) {
    if (const NodeId id = unkillable::remove(ctx, run); id != no_node) lifecycle::start_if_due(ctx, id);
}

void min_uptime_passed(Context& ctx, NodeId id) {
    constexpr Duration time_to_next_look = 100ms;
    // Its main process has exited, and it is not known yet whether another takes over.
    if (const auto found = ctx.state.handovers.find(id);
        found != ctx.state.handovers.end() && found->second.exit)
        return ctx.set_deadline(id, after(ctx.now, time_to_next_look));
    lifecycle::become_ready(ctx, id);
}

void stop_timed_out(Context& ctx, NodeId id) {
    if (const StopCommand* command = stop_command_of(ctx, id); command != nullptr && command->exit) {
        ctx.emit(KillStopCommand{run_of(ctx.state, id)});
        // The exit is handled within this tick, so that anything it left behind can still be killed on time.
        const Exited exit = *command->exit;
        ctx.set_deadline(id, std::max(command->kill_at, ctx.now));
        ctx.state.stop_commands.erase(id);
        return handle(ctx, exit);
    }
    if (!ctx.node(id).exit.killed) return lifecycle::kill(ctx, id, note::KillReason::timeout);
    postponed::remove(ctx, run_of(ctx.state, id));
    unkillable::add(ctx, id);
    run_is_over(ctx, id);
}

}  // namespace

void handle(Context& ctx, const Spawned& event) {
    if (is_unkillable(ctx, event.run)) {
        ctx.state.unkillable.by_run.at(event.run).pid = event.pid;
        return ctx.emit(Kill{event.run});
    }
    Node* n = node_with(ctx, event.run);
    if (n == nullptr) return;
    n->pid = event.pid;
    job_times::spawned(ctx, event.run.node);
    postponed::remove(ctx, event.run);
    if (n->state != ChildState::starting) return;
    main_process::spawned(ctx, event.run.node);
    ctx.note(event.run.node, note::Starting{});
    // The program has all of its time, however long the spawn has waited.
    ctx.set_deadline(event.run.node, std::max(n->deadline, after(ctx.now, n->spec->worker->start_timeout)));
    if (n->spec->worker->ready.kind == spec::Ready::Kind::exec) handle(ctx, BecameReady{event.run});
}

void handle(Context& ctx, const SpawnFailed& event) {
    if (is_unkillable(ctx, event.run)) return unkillable_run_is_over(ctx, event.run);
    Node* n = node_with(ctx, event.run);
    if (n == nullptr) return;
    if (event.is_shortage && n->state == ChildState::starting)
        return postponed::add(ctx, event.run, event.message);
    const std::string shortage = postponed::remove(ctx, event.run);
    const std::string& error = event.message.empty() ? shortage : event.message;
    if (n->state == ChildState::starting) {
        give_failed_start_a_cause(ctx, *n);
        lifecycle::begin_exit(
            ctx, event.run.node,
            {.reason = ExitReason::not_run, .spawn_errno = event.spawn_errno, .detail = error});
    } else if (n->exit.reason == ExitReason::start_timeout) {
        n->exit.detail = error;
    }
    supervisor::child_is_down(ctx, event.run.node);
}

void handle(Context& ctx, const BecameReady& event) {
    const Node* n = node_with(ctx, event.run);
    if (n != nullptr && n->state == ChildState::starting && !main_process::holds_back(ctx, event))
        lifecycle::meet_ready_condition(ctx, event.run.node);
}

void handle(Context& ctx, const Exited& event) {
    if (is_unkillable(ctx, event.run)) {
        return event.family_remains ? ctx.emit(Kill{event.run}) : unkillable_run_is_over(ctx, event.run);
    }
    Node* n = node_with(ctx, event.run);
    if (n == nullptr || main_process::holds_back(ctx, event)) return;
    if (StopCommand* command = stop_command_of(ctx, event.run.node)) {
        *command = {event, n->deadline};
        return ctx.set_deadline(event.run.node,
                                std::min(n->deadline, after(ctx.now, longest_wait_for_stop_command)));
    }
    const bool by_itself = is_up(*n);
    if (by_itself) exited_by_itself(ctx, event);
    ExitInfo& exit = n->exit;
    exit.main_exited = true;
    exit.code = event.code;
    exit.signal = event.signal;
    // The last status says why a worker never got ready, or why a supervisor process gave up.
    const bool status_explains = exit.reason == ExitReason::start_timeout || n->spec->is_supervisor_process();
    if (status_explains && exit.detail.empty()) exit.detail = event.last_status;
    if (exit.reason == ExitReason::start_timeout && exit.detail.empty())
        exit.detail = missing_sign_of_readiness(n->spec->worker->ready);
    if (!event.family_remains) return handle(ctx, Swept{event.run});
    end_leftovers(ctx, event, by_itself);
}

void handle(Context& ctx, const Swept& event) {
    if (is_unkillable(ctx, event.run)) return unkillable_run_is_over(ctx, event.run);
    const Node* n = node_with(ctx, event.run);
    if (n == nullptr || main_process::holds_back(ctx, event) || !is_stopping(*n)) return;
    if (StopCommand* command = stop_command_of(ctx, event.run.node); command != nullptr && command->exit) {
        command->exit->family_remains = false;
    }
    if (n->exit.main_exited) run_is_over(ctx, event.run.node);
}

void handle(Context& ctx, const HealthFailed& event) {
    Node* n = node_with(ctx, event.run);
    if (n == nullptr || !is_up(*n) || has_pending_stop(*n)) return;
    n->cause = ctx.new_cause();
    ctx.note(event.run.node, note::Unhealthy{{.reason = event.reason, .detail = event.detail}});
    lifecycle::stop_failed_worker(ctx, event.run.node, event.reason, event.detail);
}

void handle(Context& ctx, const MemoryExceeded& event) {
    handle(ctx, HealthFailed{event.run, ExitReason::memory_max, "it used " + format_size(event.bytes)});
}

void handle(Context& ctx, const ExtendTimeout& event) {
    const Node* n = node_with(ctx, event.run);
    if (n == nullptr || n->state == ChildState::running || (is_stopping(*n) && n->exit.killed)) return;
    if (ctx.state.min_uptimes.contains(event.run.node)) return;  // its deadline is no timeout
    // A supervisor process asks for as long as it is stopping, which must not undo a `shutdown` that was set.
    if (n->spec->is_supervisor_process() && !has_bounded_sweep(*n)) return;
    StopCommand* command = stop_command_of(ctx, event.run.node);
    const Time until = after(ctx.now, event.time);
    if (command != nullptr && command->exit) {
        command->kill_at = std::max(command->kill_at, until);
    } else {
        ctx.set_deadline(event.run.node, std::max(n->deadline, until));
    }
}

// It will no longer answer its checks, but it may not take for ever either.
void handle(Context& ctx, const StopAnnounced& event) {
    Node* n = node_with(ctx, event.run);
    if (n != nullptr && ctx.state.min_uptimes.erase(event.run.node) > 0) {
        // It will not stay up, unless it says anew that it is ready.
        ctx.set_deadline(event.run.node, after(ctx.now, n->spec->worker->start_timeout));
        return ctx.emit(StopChecks{event.run});
    }
    if (n == nullptr || n->state != ChildState::running) return;
    n->state = ChildState::stop_announced;
    ctx.state.stop_announcements[event.run.node] = ctx.now;
    ctx.set_deadline(event.run.node, after(ctx.now, grace_period(*n->spec)));
    ctx.emit(StopChecks{event.run});
}

void handle(Context& ctx, const StopWithdrawn& event) {
    Node* n = node_with(ctx, event.run);
    if (n == nullptr || n->state != ChildState::stop_announced) return;
    n->state = ChildState::running;
    ctx.state.stop_announcements.erase(event.run.node);
    ctx.set_deadline(event.run.node, never);
    if (has_checks(*n->spec->worker)) ctx.emit(StartChecks{subject_of(ctx.state, event.run.node)});
    lifecycle::complete_start(ctx, event.run.node);  // a `start` may have been waiting for its exit
}

void handle(Context& ctx, const StopCommandExited& event) {
    const NodeId id = event.run.node;
    const StopCommand* command = node_with(ctx, event.run) != nullptr ? stop_command_of(ctx, id) : nullptr;
    if (command == nullptr) return;
    if (!event.error.empty() && !command->exit) {
        ctx.note(id, note::StopCommandFailed{event.error, event.was_run});
        ctx.emit(Stop{subject_of(ctx.state, id)});
    }
    lifecycle::release_stop_command(ctx, id);
}

void handle(Context& ctx, const HookExited& event) {
    if (event.kind == HookKind::after_exit) return after_exit::handle(ctx, event);
    if (is_unkillable(ctx, event.run)) return unkillable_run_is_over(ctx, event.run);
    if (!runs_before_start(ctx.state, event.run)) return;
    const NodeId id = event.run.node;
    Node& n = ctx.node(id);
    ctx.state.hooks.before_starts.erase(id);
    if (n.state == ChildState::starting && event.error.empty()) {
        ctx.set_deadline(id, after(ctx.now, n.spec->worker->start_timeout));
        return ctx.emit(Spawn{subject_of(ctx.state, id), instance_args(ctx.state, id)});
    }
    if (n.state == ChildState::starting) {
        give_failed_start_a_cause(ctx, n);
        lifecycle::begin_exit(ctx, id, {.reason = ExitReason::hook_failed, .detail = event.error});
    } else if (n.exit.reason == ExitReason::hook_failed && !event.was_run) {
        n.exit.detail = event.error;
    }
    supervisor::child_is_down(ctx, id);
}

void timed_out(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    if (is_stopping(n)) return stop_timed_out(ctx, id);
    if (ctx.state.min_uptimes.contains(id)) return min_uptime_passed(ctx, id);
    if (n.state == ChildState::stop_announced) {
        const Duration waited = ctx.now - ctx.state.stop_announcements.at(id);
        return handle(ctx,
                      HealthFailed{run_of(ctx.state, id), ExitReason::watchdog,
                                   "it sent STOPPING=1, but did not end within " + format_duration(waited)});
    }
    give_failed_start_a_cause(ctx, n);
    if (ctx.state.hooks.before_starts.contains(id)) {
        return lifecycle::stop_failed_worker(
            ctx, id, ExitReason::hook_failed,
            "no end within the start_timeout of " + format_duration(n.spec->worker->start_timeout));
    }
    ctx.note(id, note::StartTimedOut{ctx.now - n.since});
    lifecycle::stop_failed_worker(ctx, id, ExitReason::start_timeout,
                                  main_process::why_timed_out(ctx.state, id));
}

}  // namespace supd::engine::worker
