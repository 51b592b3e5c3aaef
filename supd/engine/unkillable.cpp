#include "unkillable.hpp"

#include "queues.hpp"
#include "waiters.hpp"

namespace supd::engine::unkillable {
namespace {

// A process that is only slow to die, such as one that frees much memory, should not fail a restart.
constexpr Duration longest_wait_of_command = 5s;

std::string error_about(const UnkillableRun& run) {
    return fmt::format(
        "{}{} has not ended since KILL, so it is probably stuck in the kernel; it cannot start "
        "again until it has exited",
        run.name, run.pid != 0 ? fmt::format(" (pid {})", run.pid) : "");
}

void tell_waiting_commands(Context& ctx, NodeId worker) {
    for (NodeId id = worker; id != no_node; id = ctx.node(id).parent) {
        const auto [first, last] = ctx.state.waiters.equal_range(id);
        for (auto waiter = first; waiter != last; ++waiter) {
            ctx.state.commands.at(waiter->second.request).unkillable.insert(ctx.node(worker).name);
        }
    }
}

void requeue_start(Context& ctx, NodeId id, StartReason reason, bool in_order) {
    PendingStart start = ctx.node(id).pending_start;
    start.reason = reason;
    start.in_order = in_order;
    queues::queue_start(ctx, id, reason, in_order);
    ctx.node(id).pending_start = start;
}

}  // namespace

void add(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    const Run run = run_of(ctx.state, id);
    ctx.note(id, note::Unkillable{});
    n.exit.unkillable = true;
    ctx.state.unkillable.by_run.emplace(
        run, UnkillableRun{n.name, n.pid, n.cause, ctx.now, n.exit, supervisors_above(ctx.state, id)});
    ctx.state.unkillable.by_name.emplace(n.name, run);
    tell_waiting_commands(ctx, id);
}

NodeId remove(Context& ctx, Run run) {
    State& state = ctx.state;
    const UnkillableRun ended = std::move(state.unkillable.by_run.extract(run).mapped());
    state.unkillable.by_name.erase(ended.name);
    if (!ctx.node(run.node).spec) state.free_nodes.push_back(run.node);
    ctx.emit(
        Note{ended.name, nullptr, ended.pid, ended.cause, note::UnkillableExited{}, 0, ended.supervisors});

    const NodeId id = find(state, ended.name);
    if (id == no_node || !ctx.node(id).exit.unkillable) return no_node;
    ctx.node(id).exit.unkillable = false;
    // Its group may be restarting again by now, and it must not start in the middle of the stops.
    const Node& n = ctx.node(id);
    if (n.pending_start && !n.spec->is_scheduled() && restarts_groups(ctx.rules(n.parent).strategy)) {
        requeue_start(ctx, id, n.pending_start.reason, true);
    }
    return id;
}

void hold_start(Context& ctx, NodeId id) {
    const PendingStart& start = ctx.node(id).pending_start;
    const bool is_first = start.reason == StartReason::first;
    // A supervisor does not become ready by passing over a child whose first start has just failed.
    const bool is_retry_of_first = is_first && start.tries > 0;
    if ((is_first || start.in_order) && !is_retry_of_first) {
        requeue_start(ctx, id, is_first ? StartReason::restart : start.reason, false);
    }
    tell_waiting_commands(ctx, id);
    if (!ctx.state.waiters.contains(id)) return;
    const UnkillableRun& run = *unkillable_run(ctx.state, ctx.node(id).name);
    const Time answer_at = run.since + longest_wait_of_command;
    if (ctx.now < answer_at) return ctx.set_deadline(id, answer_at);
    waiters::wake(ctx, id, WaitFor::ready, error_about(run));
}

void note_existing(Context& ctx, RequestId request, NodeId top) {
    const auto& by_name = ctx.state.unkillable.by_name;
    if (by_name.empty()) return;
    std::set<std::string>& names = ctx.state.commands.at(request).unkillable;
    if (top == root_node) {
        // Some may have left the tree.
        for (const auto& [name, run] : by_name) names.insert(name);
        return;
    }
    walk(ctx.state, top, [&](NodeId id) {
        if (ctx.node(id).exit.unkillable) names.insert(ctx.node(id).name);
    });
}

void add_errors(const State& state, PendingCommand& command) {
    if (command.unkillable.empty()) return;
    const std::set<std::string> known{command.errors.begin(), command.errors.end()};
    for (const std::string& name : command.unkillable) {
        const UnkillableRun* run = unkillable_run(state, name);
        if (run != nullptr && !known.contains(error_about(*run))) command.errors.push_back(error_about(*run));
    }
}

}  // namespace supd::engine::unkillable
