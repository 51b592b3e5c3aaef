#include "tasks.hpp"

#include <algorithm>

#include "job_times.hpp"
#include "lifecycle.hpp"
#include "queues.hpp"
#include "reload.hpp"
#include "rolls.hpp"
#include "strategies.hpp"
#include "supd/base/text.hpp"
#include "tree.hpp"
#include "unkillable.hpp"
#include "waiters.hpp"
#include "worker_reloads.hpp"

namespace supd::engine::tasks {
namespace {

// Whoever asks for a start has probably mended the fault, so the child's record is wiped.
void reset_backoff(Node& n, Cause cause) {
    n.cause = cause;
    n.backoff_restarts = n.crash_loop_restarts = 0;
}

void stop(Context& ctx, RequestId request, NodeId id, ExitReason reason) {
    Node& n = ctx.node(id);
    const PendingCommand& command = ctx.state.commands.at(request);
    // A child that is coming back keeps its start, if its siblings or its supervisor are waiting for that.
    const bool start_is_awaited = n.pending_start.in_order || n.pending_start.reason == StartReason::first;
    if (!is_supervised(n) || !start_is_awaited)
        queues::cancel_start(ctx, id, "was stopped before it was ready");
    queues::clear_exit(ctx, id);
    job_times::update(ctx, id);
    if (!is_stopping(n)) n.cause = command.cause;
    unkillable::note_existing(ctx, request, id);
    if (is_down(n)) {
        if (n.goal == Goal::remove_when_down) tree::remove(ctx, id);
        return;
    }
    waiters::add(ctx, request, id, WaitFor::down);
    if (command.force) lifecycle::kill(ctx, id, note::KillReason::force);
    // A child that its supervisor is about to stop is left to that, so that the order is kept.
    if (is_stopping(n) || !is_being_stopped(ctx.state, id)) lifecycle::request_stop(ctx, id, reason);
}

// What has happened since the command was accepted may stand in the way.
std::optional<std::string> obstacle_to_start(Context& ctx, const Node& n) {
    if (is_shutting_down(ctx.state)) return "was not started, as supd is shutting down";
    if (!is_supervised(n)) return "was stopped by hand in the meantime";
    if (n.awaits_reload) return "is being replaced by a reload, which will start it";
    if (n.parent == no_node || is_up(ctx.node(n.parent))) return std::nullopt;
    const Node& parent = ctx.node(n.parent);
    return fmt::format("was not started, as its supervisor {} {}", parent.name, status_in_words(parent));
}

void start(Context& ctx, RequestId request, NodeId id) {
    Node& n = ctx.node(id);
    PendingCommand& command = ctx.state.commands.at(request);
    if (const auto obstacle = obstacle_to_start(ctx, n))
        return command.errors.push_back(n.name + " " + *obstacle);
    // After STOPPING=1 it is about to exit, and the start follows that exit.
    if (n.state == ChildState::running && !has_pending_stop(n)) return;

    waiters::add(ctx, request, id, WaitFor::ready);
    if (!n.pending_start) {
        const bool in_order =
            n.parent != no_node && restarts_groups(ctx.rules(n.parent).strategy) && !n.spec->is_scheduled();
        queues::queue_start(ctx, id, StartReason::command, in_order);
        reset_backoff(n, command.cause);
    }
    // Neither it nor a sibling that it queues behind waits out a backoff.
    n.pending_start.not_before = {};
    if (n.pending_start.in_order) {
        for (const auto& [rank, sibling] : ctx.supervision(n.parent).to_start)
            ctx.node(sibling).pending_start.not_before = {};
    }
    lifecycle::start_if_due(ctx, id);
}

void cascade(Context& ctx, RequestId request, NodeId id) {
    Node& n = ctx.node(id);
    if (obstacle_to_start(ctx, n)) return start(ctx, request, id);  // which reports it
    if (n.spec->is_scheduled()) return start(ctx, request, id);     // a reload has taken it out of its group
    reset_backoff(n, ctx.state.commands.at(request).cause);
    for (const NodeId member : strategies::restart_group(ctx, id, StartReason::command, ctx.now)) {
        waiters::add(ctx, request, member, WaitFor::ready);
    }
}

void perform(Context& ctx, RequestId request, TaskKind kind, NodeId id) {
    Node& n = ctx.node(id);
    PendingCommand& command = ctx.state.commands.at(request);
    const ExitReason reason = command.roll == RollKind::reload ? ExitReason::by_reload : ExitReason::by_user;
    switch (kind) {
    case TaskKind::stop:
        if (!is_supervised(n)) stop(ctx, request, id, reason);
        return;
    case TaskKind::stop_for_restart:
        // Only now, since a roll may never get as far as this instance.
        if (command.is_rolling()) resume_supervision(ctx, id);
        return stop(ctx, request, id, reason);
    case TaskKind::stop_for_reload:
        n.awaits_reload = true;
        return stop(ctx, request, id, ExitReason::by_reload);
    case TaskKind::start: return start(ctx, request, id);
    case TaskKind::revive:
        if (needs_reviving(n)) start(ctx, request, id);
        return;
    case TaskKind::roll: return rolls::begin(ctx, command, id);
    case TaskKind::replace: return rolls::replace(ctx, command, id);
    case TaskKind::renew: return rolls::renew(ctx, command, id);
    case TaskKind::remove_extras:
        for (const NodeId extra : rolls::finish(ctx, command, id)) {
            ctx.node(extra).goal = Goal::remove_when_down;
            stop(ctx, request, extra, reason);
        }
        return;
    case TaskKind::reload_worker: return worker_reloads::begin(ctx, request, id);
    case TaskKind::cascade: return cascade(ctx, request, id);
    case TaskKind::discard:
        if (n.added_by_user && is_down(n) && !n.pending_start && !n.was_ready && is_supervised(n))
            tree::remove(ctx, id);
        return;
    case TaskKind::end_roll:
    case TaskKind::apply_reload: return;  // they are about no child
    }
}

void apply_restart(Context& ctx, PendingCommand& command) {
    if (is_down(ctx.node(root_node))) {
        reload::replace_tree(ctx);
        ctx.note(root_node, note::Reloaded{}).cause = command.cause;
        return append(ctx, command, TaskKind::start, {root_node});
    }
    append(ctx, command, TaskKind::stop_for_reload, {root_node});
    command.tasks.push_back({TaskKind::apply_reload});
}

// A reload has three steps: stop what cannot run on, change the tree within one event, and start what is new.
void apply_reload(Context& ctx, PendingCommand& command) {
    if (is_shutting_down(ctx.state)) {
        reload::abandon(ctx);
        command.errors.emplace_back("the reload was dropped, as supd is shutting down");
        return;
    }
    if (command.restarts_tree) return apply_restart(ctx, command);
    // The tree lives on while children stop, so the question is asked again after them.
    if (const std::vector<NodeId> running = reload::children_to_stop(ctx); !running.empty()) {
        append(ctx, command, TaskKind::stop_for_reload, running);
        command.tasks.push_back({TaskKind::apply_reload});
        return;
    }
    const std::vector<NodeId> starts = reload::apply(ctx);
    ctx.note(root_node, note::Reloaded{}).cause = command.cause;
    append(ctx, command, TaskKind::start, starts);
    const std::vector<NodeId> pools =
        command.roll == RollKind::reload ? rolls::pools_to_roll(ctx.state) : std::vector<NodeId>{};
    for (const NodeId pool : pools) command.tasks.push_back({TaskKind::roll, {ctx.node(pool).name}});

    // Whoever reloads again after a failed start is likely to expect another try.
    const std::set<NodeId> starting{starts.begin(), starts.end()};
    walk(ctx.state, root_node, [&](NodeId id) {
        const Node& n = ctx.node(id);
        if (status_of(n) == Status::failed && needs_reviving(n) && n.parent != no_node &&
            is_up(ctx.node(n.parent)) && !starting.contains(id) && std::ranges::count(pools, n.parent) == 0)
            command.notices.push_back(stays_down_notice(n));
    });
}

// Whether it is an error that the child of such a task has left the tree.
bool needs_its_child(TaskKind kind, const PendingCommand& command) {
    if (kind == TaskKind::roll) return command.roll != RollKind::reload;
    return kind == TaskKind::reload_worker || (kind == TaskKind::start && !command.is_rolling());
}

// Whether a command starts, or else stops, these two at the same time. `earlier` comes first in start order.
bool go_together(Context& ctx, NodeId earlier, NodeId later, bool is_start) {
    const NodeId parent = ctx.node(later).parent;
    if (parent == no_node) return false;
    if (parent == ctx.node(earlier).parent)
        return is_start ? ctx.rules(parent).starts_in_parallel() : ctx.rules(parent).stops_in_parallel();
    NodeId common = parent;
    while (!is_within(ctx.state, earlier, common)) common = ctx.node(common).parent;
    return is_start && common != earlier && !is_within(ctx.state, earlier, later) &&
           ctx.rules(common).parallel == spec::Parallel::start;
}

void shorten(std::vector<std::string>& lines) {
    constexpr size_t most_lines = 10;
    lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
    if (const size_t count = lines.size(); count > most_lines) {
        lines.resize(most_lines);
        lines.push_back(fmt::format("and {} more", count - most_lines));
    }
}

void reply(Context& ctx, RequestId request, PendingCommand& command) {
    unkillable::add_errors(ctx.state, command);
    rolls::add_notices(ctx.state, command);
    shorten(command.errors);
    shorten(command.notices);
    const auto outcome = command.errors.empty() ? Reply::Outcome::done : Reply::Outcome::failed;
    command.superseded.push_back(request);
    for (const RequestId each : command.superseded)
        ctx.emit(Reply{each, outcome, join(command.errors, "\n"), command.notices, command.failed_worker});
    ctx.state.commands.erase(request);
}

}  // namespace

void append(Context& ctx, PendingCommand& command, TaskKind kind, const std::vector<NodeId>& in_start_order) {
    std::vector<Task> tasks;
    const bool is_start = kind == TaskKind::start || kind == TaskKind::revive;
    NodeId last = no_node;
    for (const NodeId id : in_start_order) {
        if (last == no_node || !go_together(ctx, last, id, is_start)) tasks.push_back({kind});
        tasks.back().names.push_back(ctx.node(id).name);
        last = id;
    }
    if (!is_start) std::ranges::reverse(tasks);
    std::ranges::move(tasks, std::back_inserter(command.tasks));
}

// The goal changes at once, so that nothing restarts a child while it waits for its turn to stop.
void stop_all(Context& ctx, PendingCommand& pending, const std::vector<NodeId>& targets, Goal goal) {
    append(ctx, pending, TaskKind::stop, targets);
    for (const NodeId id : targets) {
        Node& n = ctx.node(id);
        n.goal = is_instance(ctx.state, id) ? Goal::remove_when_down : std::max(n.goal, goal);
        if (ctx.state.next_root) ctx.state.commands.at(ctx.state.reloading).later_stops.insert(n.name);
        queues::cancel_start(ctx, id, "was stopped by hand before it was ready");
        queues::clear_exit(ctx, id);
    }
}

void advance(Context& ctx, RequestId request) {
    const auto found = ctx.state.commands.find(request);
    if (found == ctx.state.commands.end() || found->second.awaited > 0) return;
    PendingCommand& command = found->second;
    rolls::halt_after_failure(command);
    if (command.tasks.empty()) return reply(ctx, request, command);
    if (waits_for_earlier_roll(ctx.state, request)) return;

    const Task task = std::move(command.tasks.front());
    command.tasks.pop_front();
    if (task.kind == TaskKind::apply_reload) apply_reload(ctx, command);
    if (task.kind == TaskKind::end_roll) rolls::end(ctx, command);
    for (const std::string& name : task.names) {
        if (const NodeId id = find(ctx.state, name); id != no_node) {
            perform(ctx, request, task.kind, id);
        } else if (needs_its_child(task.kind, command)) {
            command.errors.push_back(fmt::format("{} has left the tree", name));
        }
    }
    ctx.commands_to_advance.push_back(request);
}

void resume_supervision(Context& ctx, NodeId top) {
    walk(ctx.state, top, [&](NodeId id) {
        Node& n = ctx.node(id);
        // Nothing is about to start this one, and it would turn from `stopped` back into `failed`.
        const bool stays_stopped =
            id != top && !n.spec->autostart && !n.spec->is_scheduled() && is_failure(n.exit);
        if (n.goal == Goal::stopped_by_user && !stays_stopped) n.goal = Goal::supervised;
        job_times::update(ctx, id);
    });
}

}  // namespace supd::engine::tasks
