#include <algorithm>

#include "supd/base/text.hpp"
#include "turn.hpp"

namespace supd::engine {

// One task for each child, in the order that its supervisor would keep.
std::vector<Task> Turn::tasks_for(Task::Kind kind, const std::vector<NodeId>& in_start_order) {
    std::vector<Task> tasks;
    NodeId last_parent = no_node;
    for (const NodeId id : in_start_order) {
        const NodeId parent = node(id).parent;
        const bool joins = parent != no_node && parent == last_parent && rules(parent).is_parallel();
        if (!joins) tasks.push_back({kind});
        tasks.back().names.push_back(node(id).name);
        last_parent = parent;
    }
    if (kind != Task::Kind::start) std::ranges::reverse(tasks);
    return tasks;
}

void Turn::proceed(RequestId request) {
    const auto found = state_.pending.find(request);
    if (found == state_.pending.end() || found->second.awaited > 0) return;
    Pending& pending = found->second;
    if (pending.halts_on_error && !pending.errors.empty() && !pending.tasks.empty()) {
        pending.errors.emplace_back("the rolling restart has halted, and the other instances are untouched");
        pending.tasks.clear();
    }
    if (pending.tasks.empty()) {
        constexpr size_t most_errors = 10;
        pending.errors.erase(std::unique(pending.errors.begin(), pending.errors.end()), pending.errors.end());
        if (const size_t count = pending.errors.size(); count > most_errors) {
            pending.errors.resize(most_errors);
            pending.errors.push_back(fmt::format("and {} more", count - most_errors));
        }
        const auto outcome = pending.errors.empty() ? Reply::Outcome::done : Reply::Outcome::failed;
        pending.overtaken.push_back(request);
        for (const RequestId each : pending.overtaken) {
            actions_.emplace_back(Reply{each, outcome, join(pending.errors, "\n")});
        }
        state_.pending.erase(found);
        return;
    }
    const Task task = std::move(pending.tasks.front());
    pending.tasks.pop_front();
    if (task.kind == Task::Kind::graft) graft(request);
    for (const std::string& name : task.names) {
        if (const NodeId id = find(state_, name); id != no_node) {
            perform(request, task.kind, id);
        } else if (task.kind == Task::Kind::start && !pending.halts_on_error) {
            pending.errors.push_back(fmt::format("{} has left the tree", name));
        }
    }
    commands_to_proceed_.push_back(request);
}

void Turn::perform(RequestId request, Task::Kind kind, NodeId id) {
    Node& n = node(id);
    switch (kind) {
    case Task::Kind::stop:
        if (n.held) perform_stop(request, id, ExitReason::by_user);
        return;
    case Task::Kind::halt:
        // Only now, since a rolling restart may never get as far as this instance.
        if (state_.pending.at(request).halts_on_error) lift_holds(id);
        return perform_stop(request, id, ExitReason::by_user);
    case Task::Kind::retire: n.retired = true; return perform_stop(request, id, ExitReason::by_reload);
    case Task::Kind::start: return perform_start(request, id);
    case Task::Kind::cascade:
        if (state_.shutting_down || n.held || n.retired || !is_up(node(n.parent)))
            return perform_start(request, id);
        n.cause = state_.pending.at(request).cause;
        n.streak = n.crash_loop_restarts = 0;
        for (const NodeId member : restart_group(id, StartReason::command, now_))
            await(request, member, true);
        return;
    case Task::Kind::discard:
        if (n.added && n.phase == Phase::down && n.due == StartReason::none && !n.was_ready && !n.held)
            erase(id);
        return;
    case Task::Kind::graft: return;
    }
}

void Turn::perform_stop(RequestId request, NodeId id, ExitReason why) {
    Node& n = node(id);
    const Pending& pending = state_.pending.at(request);
    // A child that is coming back keeps its place, so that its siblings and supervisor go on waiting for it.
    if (n.held || !(n.in_order || n.due == StartReason::first))
        cancel_start(id, "was stopped before it was ready");
    forget_death(id);
    if (is_up(n) || n.phase == Phase::down) n.cause = pending.cause;
    if (n.phase == Phase::down) {
        if (n.doomed) erase(id);
        return;
    }
    await(request, id, false);
    if (pending.force) kill(id, "is stopped by force");
    // A child that its supervisor is about to stop keeps its place in the order.
    if (n.phase == Phase::stopping || !is_being_stopped(state_, id)) ask_to_stop(id, why);
}

void Turn::perform_start(RequestId request, NodeId id) {
    Node& n = node(id);
    Pending& pending = state_.pending.at(request);
    const auto fail = [&](std::string_view because) {
        pending.errors.push_back(fmt::format("{} {}", n.name, because));
    };
    if (state_.shutting_down) return fail("was not started, as supd is shutting down");
    if (n.held) return fail("was stopped by hand in the meantime");
    if (n.retired) return fail("is being replaced by a reload, which will start it");
    if (n.parent != no_node && !is_up(node(n.parent))) {
        return fail(fmt::format("was not started, as its supervisor {} is {}", node(n.parent).name,
                                name_of(status_of(node(n.parent)))));
    }
    if (n.phase == Phase::running && n.pending_stop == ExitReason::none) return;

    await(request, id, true);
    if (n.due == StartReason::none) {
        const bool in_order = n.parent != no_node && restarts_groups(rules(n.parent).strategy);
        owe_start(id, StartReason::command, in_order);
        n.cause = pending.cause;
        n.streak = n.crash_loop_restarts = 0;
    }
    // Whoever asks has probably mended the fault, so nothing on the way waits out its backoff.
    n.not_before = {};
    if (n.in_order) {
        for (const auto& [rank, sibling] : supervision(n.parent).to_start) node(sibling).not_before = {};
    }
    start_when_due(id);
}

void Turn::await(RequestId request, NodeId id, bool for_start) {
    ++state_.pending.at(request).awaited;
    state_.waiters.emplace(id, Waiter{request, for_start});
}

void Turn::wake_waiters(NodeId id, bool for_start, const std::string& error) {
    auto [waiter, last] = state_.waiters.equal_range(id);
    while (waiter != last) {
        if (waiter->second.for_start != for_start) {
            ++waiter;
            continue;
        }
        Pending& pending = state_.pending.at(waiter->second.request);
        if (!error.empty()) pending.errors.push_back(error);
        --pending.awaited;
        commands_to_proceed_.push_back(waiter->second.request);
        waiter = state_.waiters.erase(waiter);
    }
}

}  // namespace supd::engine
