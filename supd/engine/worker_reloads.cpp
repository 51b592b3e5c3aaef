#include "worker_reloads.hpp"

#include "waiters.hpp"

namespace supd::engine::worker_reloads {
namespace {

// Before it is ready, a program may have no handler for the signal, and would die of it.
Result<> check_running(const State& state, NodeId id) {
    const Node& n = state.nodes[id];
    if (awaits_successor(state, run_of(state, id)))
        return failure("{} is between two main processes, so it was not reloaded; try again", n.name);
    if (n.state == ChildState::running) return {};
    return failure("{} {}, so it was not reloaded", n.name, status_in_words(n));
}

Result<> send_reload_signal(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    if (Result<> running = check_running(ctx.state, id); !running) return running;
    if (const int signal = n.spec->worker->reload_signal) ctx.emit(SendSignal{run_of(ctx.state, id), signal});
    return {};
}

void report(Context& ctx, RequestId request, const Result<>& outcome) {
    if (!outcome) ctx.state.commands.at(request).errors.push_back(outcome.error().message);
}

void finish(Context& ctx, NodeId id, const Result<>& outcome) {
    report(ctx, ctx.state.reload_commands.extract(id).mapped(), outcome);
    waiters::wake(ctx, id, WaitFor::reloaded);
}

}  // namespace

void begin(Context& ctx, RequestId request, NodeId id) {
    const Node& n = ctx.node(id);
    if (!n.spec->can_reload())
        return report(ctx, request, failure("{} no longer has a reload_signal or a reload_command", n.name));
    if (Result<> running = check_running(ctx.state, id); !running) return report(ctx, request, running);
    if (ctx.state.reload_commands.contains(id)) {
        // The one under way may have read its files before this caller changed them.
        ctx.state.commands.at(request).tasks.push_front({TaskKind::reload_worker, {n.name}});
    } else if (n.spec->worker->reload_command.argv.empty()) {
        return report(ctx, request, send_reload_signal(ctx, id));
    } else {
        ctx.state.reload_commands.emplace(id, request);
        ctx.emit(RunReloadCommand{subject_of(ctx.state, id)});
    }
    waiters::add(ctx, request, id, WaitFor::reloaded);
}

void handle(Context& ctx, const ReloadCommandExited& event) {
    const NodeId id = event.run.node;
    if (node_of(ctx.state, event.run) == nullptr || !ctx.state.reload_commands.contains(id)) return;
    if (event.error.empty()) return finish(ctx, id, send_reload_signal(ctx, id));
    ctx.note(id, note::ReloadCommandFailed{event.error}).cause =
        ctx.state.commands.at(ctx.state.reload_commands.at(id)).cause;
    finish(ctx, id, failure("the reload_command of {} failed: {}", ctx.node(id).name, event.error));
}

void worker_is_down(Context& ctx, NodeId id) {
    if (!ctx.state.reload_commands.contains(id)) return;
    const Node& n = ctx.node(id);
    ctx.emit(KillReloadCommand{run_of(ctx.state, id)});
    finish(ctx, id, failure("{} {} while its reload_command ran", n.name, describe(n.exit)));
}

}  // namespace supd::engine::worker_reloads
