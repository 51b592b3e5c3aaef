#include "shutdown.hpp"

#include <csignal>

#include "after_exit.hpp"
#include "lifecycle.hpp"
#include "queues.hpp"
#include "supd/engine/policy.hpp"

namespace supd::engine::shutdown {
namespace {

constexpr Duration default_foreground_timeout = 10s;

void kill_foreground_within(Context& ctx, Duration timeout) {
    Time& kill_at = ctx.state.foreground.kill_at;
    if (!ctx.state.foreground.killed) kill_at = std::min(kill_at, after(ctx.now, timeout));
}

void limit_stop_of_foreground(Context& ctx, Duration timeout) {
    ctx.note(root_node, note::StoppingForeground{ctx.state.foreground.program, timeout}).cause =
        ctx.new_cause();
    kill_foreground_within(ctx, timeout);
}

void stop_foreground(Context& ctx, bool force) {
    const Duration of_tree = ctx.node(root_node).spec->shutdown.timeout;
    const Duration timeout = force ? 0s : of_tree == forever ? default_foreground_timeout : of_tree;
    if (ctx.state.foreground.state != ForegroundState::running) return kill_foreground_within(ctx, timeout);
    ctx.state.foreground.state = ForegroundState::stopping;
    limit_stop_of_foreground(ctx, timeout);
    ctx.emit(StopForeground{});
}

// Only TERM is a request to stop. To a shell or a debugger, INT and QUIT mean something else.
void forward_to_foreground(Context& ctx, int signal) {
    if (signal == SIGTERM && ctx.state.foreground.kill_at == never)
        limit_stop_of_foreground(ctx, ctx.node(root_node).spec->shutdown.timeout);
    ctx.emit(SignalForeground{signal});
}

void foreground_is_over(Context& ctx) {
    Foreground& foreground = ctx.state.foreground;
    foreground.state = ForegroundState::exited;
    foreground.kill_at = never;
    if (!has_ended(ctx.state)) {
        ctx.follow_ups.emplace_back(Command{no_request, OwnShutdown{ShutdownTrigger::foreground_exit,
                                                                    foreground.status, foreground.program}});
    }
    for (Command& command : std::exchange(foreground.shutdowns, {}))
        ctx.follow_ups.emplace_back(std::move(command));
}

void reload_on_hup(Context& ctx) {
    ctx.emit(ReadTreeFile{});
    walk(ctx.state, root_node, [&](NodeId id) {
        const Node& n = ctx.node(id);
        if (is_running(n) && n.spec->is_supervisor_process())
            ctx.emit(SendSignal{run_of(ctx.state, id), SIGHUP});
    });
}

// Unlike the usual INT, a second signal to stop changes nothing.
void act_as_chosen(Context& ctx, int signal, spec::SignalAction action) {
    const bool is_under_way = is_shutting_down(ctx.state) || !ctx.state.foreground.shutdowns.empty();
    switch (action) {
    case spec::SignalAction::stop:
        if (!is_under_way) ctx.follow_ups.emplace_back(Command{no_request, OwnShutdown{.number = signal}});
        return;
    case spec::SignalAction::restart_tree:
        if (!is_under_way) ctx.emit(ReadTreeFile{.restarts = true});
        return;
    case spec::SignalAction::reopen_logs: return ctx.emit(ReopenLogs{});
    case spec::SignalAction::ignore: return;
    }
}

std::vector<std::string> unkillable_names(const State& state) {
    std::vector<std::string> names;
    if (state.foreground.unkillable) names.push_back(state.foreground.program);
    for (const auto& [name, run] : state.unkillable.by_name) names.push_back(name);
    return names;
}

int status_of_supd(const State& state) {
    const ExitInfo& root = state.root_exit;
    if (root.reason == ExitReason::auto_shutdown && root.code != 0) return root.code;
    if (is_failure(root)) return 1;
    const bool is_clean = !root.killed && unkillable_names(state).empty();
    return state.foreground.status == 0 && !is_clean ? 1 : state.foreground.status;
}

}  // namespace

void handle(Context& ctx, const Signalled& event) {
    State& state = ctx.state;
    const int signal = event.signal;
    if (state.foreground.state == ForegroundState::running ||
        state.foreground.state == ForegroundState::stopping) {
        return forward_to_foreground(ctx, signal);
    }
    if (event.action) return act_as_chosen(ctx, signal, *event.action);
    if (signal == SIGHUP && !event.is_hang_up) return reload_on_hup(ctx);
    if (signal != SIGHUP && !is_shutdown_signal(signal)) return;
    if (signal == SIGINT) {
        if (state.was_interrupted && ctx.now < after(state.interrupted_at, time_of_one_interrupt)) return;
        state.interrupted_at = ctx.now;
    }

    const bool force = signal == SIGINT && std::exchange(state.was_interrupted, true);
    // During a shutdown only INT still matters: the first is logged, and the second kills the tree.
    const bool is_under_way = is_shutting_down(state) || !state.foreground.shutdowns.empty();
    if (is_under_way && (force ? ctx.node(root_node).exit.killed : signal != SIGINT)) return;
    const auto trigger = event.is_hang_up ? ShutdownTrigger::hang_up : ShutdownTrigger::signal;
    ctx.follow_ups.emplace_back(
        Command{no_request, OwnShutdown{.trigger = trigger, .number = signal, .force = force}});
}

void handle(Context& ctx, const ForegroundExited& event) {
    Foreground& foreground = ctx.state.foreground;
    if (!event.family_remains) foreground.unkillable = false;
    if (foreground.unkillable) return ctx.emit(KillForeground{});
    if (!has_processes(foreground)) return;
    foreground.status = event.status;
    foreground.state = ForegroundState::sweeping;
    if (!event.family_remains) return foreground_is_over(ctx);
    if (std::exchange(foreground.killed, false)) foreground.kill_at = never;  // KILL has worked so far
    ctx.emit(SweepForeground{});
    kill_foreground_within(ctx, spec::Shutdown{}.timeout);
}

void handle(Context& ctx, const ForegroundSwept&) {
    ctx.state.foreground.unkillable = false;
    if (ctx.state.foreground.state == ForegroundState::sweeping) foreground_is_over(ctx);
}

bool wait_for_foreground(Context& ctx, const Command& command, bool force) {
    if (!has_processes(ctx.state.foreground)) return false;
    stop_foreground(ctx, force);
    ctx.state.foreground.shutdowns.push_back(command);
    return true;
}

void stop_tree(Context& ctx, Cause cause, bool force) {
    State& state = ctx.state;
    Node& root = ctx.node(root_node);
    after_exit::hurry(ctx, force ? ctx.now : after(ctx.now, root.spec->shutdown.timeout));
    if (has_ended(state)) return;
    state.tree = TreeState::shutting_down;
    queues::cancel_start(ctx, root_node, "was not started, as supd is shutting down");
    if (is_down(root)) {
        state.tree = TreeState::ended;
        state.root_exit = {.reason = ExitReason::by_shutdown};
        return;
    }
    if (is_up(root)) root.cause = cause;
    if (force) lifecycle::kill(ctx, root_node, note::KillReason::force);
    lifecycle::request_stop(ctx, root_node, ExitReason::by_shutdown);
}

void advance(Context& ctx) {
    State& state = ctx.state;
    Foreground& foreground = state.foreground;
    if (foreground.state == ForegroundState::waiting && !is_shutting_down(state) &&
        is_running(ctx.node(root_node))) {
        foreground.state = ForegroundState::running;
        ctx.emit(StartForeground{});
    }
    if (state.tree != TreeState::ended) return;
    if (foreground.state == ForegroundState::running) stop_foreground(ctx, false);
    if (has_processes(foreground) || !state.hooks.after_exits.empty()) return;
    state.tree = TreeState::finished;
    ctx.emit(Finished{status_of_supd(state), unkillable_names(state)});
}

void tick(Context& ctx) {
    Foreground& foreground = ctx.state.foreground;
    if (foreground.kill_at > ctx.now) return;
    if (!std::exchange(foreground.killed, true)) {
        foreground.kill_at = after(ctx.now, time_for_kill_to_work);
        const bool has_exited = foreground.state == ForegroundState::sweeping;
        ctx.note(root_node, note::KillingForeground{foreground.program, has_exited}).cause = ctx.new_cause();
        return ctx.emit(KillForeground{});
    }
    ctx.note(root_node, note::ForegroundUnkillable{foreground.program}).cause = ctx.new_cause();
    foreground.unkillable = true;
    if (foreground.state != ForegroundState::sweeping) foreground.status = 128 + SIGKILL;
    foreground_is_over(ctx);
}

}  // namespace supd::engine::shutdown
