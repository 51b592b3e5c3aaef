#include "after_exit.hpp"

#include <algorithm>

#include "lifecycle.hpp"

namespace supd::engine::after_exit {
namespace {

constexpr Duration longest_time = 10s;
// It has this long even after a forced shutdown, or once `shutdown_timeout` has passed.
constexpr Duration least_time = 1s;

Time kill_time(const RunningHooks& hooks, const AfterExit& hook) {
    return std::clamp(hooks.end_by, hook.since + least_time, hook.since + longest_time);
}

void finish(Context& ctx, const std::string& name, const std::string& error) {
    const AfterExit hook = std::move(ctx.state.hooks.after_exits.extract(name).mapped());
    ctx.emit(Note{name, hook.spec, hook.pid, hook.cause, note::AfterExitEnded{error}, 0, hook.supervisors});
    const NodeId id = find(ctx.state, name);
    // The worker was forgotten when it left the tree, but the hook may have written output since.
    if (id == no_node && hook.is_forgotten) ctx.emit(Forget{name});
    if (id != no_node) lifecycle::start_if_due(ctx, id);
}

}  // namespace

void start(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    if (!n.spec->worker || n.spec->worker->after_exit.argv.empty() || !n.exit.main_exited) return;
    const AfterExit& hook = ctx.state.hooks.after_exits[n.name] = {run_of(ctx.state, id),
                                                                   n.spec,
                                                                   n.pid,
                                                                   n.cause,
                                                                   n.exit,
                                                                   ctx.now,
                                                                   false,
                                                                   supervisors_above(ctx.state, id),
                                                                   instance_env(ctx.state, id)};
    ctx.emit(action_of(n.name, hook));
}

void handle(Context& ctx, const HookExited& event) {
    const auto& running = ctx.state.hooks.after_exits;
    const auto found =
        std::ranges::find_if(running, [&](const auto& each) { return each.second.run == event.run; });
    if (found != running.end()) finish(ctx, std::string{found->first}, event.error);
}

void hurry(Context& ctx, Time end_by) { ctx.state.hooks.end_by = std::min(ctx.state.hooks.end_by, end_by); }

Time next_deadline(const State& state) {
    Time next = never;
    for (const auto& [name, hook] : state.hooks.after_exits)
        next = std::min(next, kill_time(state.hooks, hook));
    return next;
}

void tick(Context& ctx) {
    std::vector<std::string> overdue;
    for (const auto& [name, hook] : ctx.state.hooks.after_exits) {
        if (kill_time(ctx.state.hooks, hook) <= ctx.now) overdue.push_back(name);
    }
    for (const std::string& name : overdue) {
        const AfterExit& hook = ctx.state.hooks.after_exits.at(name);
        ctx.emit(KillHook{hook.run, HookKind::after_exit});
        finish(
            ctx, name,
            fmt::format("killed after {}", format_duration(kill_time(ctx.state.hooks, hook) - hook.since)));
    }
}

void delay(Context& ctx, Duration time) {
    for (auto& [name, hook] : ctx.state.hooks.after_exits)
        hook.since = std::min(after(hook.since, time), ctx.now);
    ctx.state.hooks.end_by = after(ctx.state.hooks.end_by, time);
}

}  // namespace supd::engine::after_exit
