#include <algorithm>

#include "turn.hpp"

namespace supd::engine {
namespace {

constexpr Duration time_for_kill_to_work = 5s;

}  // namespace

void Turn::enter(NodeId id, Phase phase) {
    Node& n = node(id);
    if (n.parent != no_node) {
        Supervision& above = supervision(n.parent);
        if (n.phase == Phase::down) ++above.active;
        if (phase == Phase::down) --above.active;
        if (n.phase == Phase::running) {
            const Duration uptime = now_ - n.since;
            if (uptime >= rules(n.parent).period) n.streak = 0;
            if (uptime >= crash_loop_uptime) n.crash_loop_restarts = 0;
        }
    }
    n.phase = phase;
    n.since = now_;
    set_deadline(id, never);
}

void Turn::owe_start(NodeId id, StartReason due, bool in_order) {
    Node& n = node(id);
    clear_start(id);
    unshelve(id);
    n.due = due;
    n.automatic = due == StartReason::restart;
    if (n.parent == no_node) return;
    Supervision& above = supervision(n.parent);
    if (due == StartReason::first) ++above.first_starts;
    n.in_order = in_order;
    if (in_order) above.to_start.emplace(n.rank, id);
}

void Turn::clear_start(NodeId id) {
    Node& n = node(id);
    if (n.due == StartReason::none) return;
    if (n.parent != no_node) {
        Supervision& above = supervision(n.parent);
        if (n.due == StartReason::first) --above.first_starts;
        if (n.in_order) above.to_start.erase(n.rank);
        attend(n.parent);
    }
    if (n.phase == Phase::down) set_deadline(id, never);
    n.due = StartReason::none;
    n.in_order = false;
    n.tries = 0;
    n.not_before = {};
}

void Turn::cancel_start(NodeId id, std::string_view because) {
    clear_start(id);
    if (state_.waiters.contains(id)) wake_waiters(id, true, fmt::format("{} {}", node(id).name, because));
}

void Turn::owe_stop(NodeId id, ExitReason why) {
    Node& n = node(id);
    if (n.phase == Phase::down) return;
    n.pending_stop = why;
    supervision(n.parent).to_stop.emplace(n.rank, id);
    attend(n.parent);
}

void Turn::clear_stop(NodeId id) {
    Node& n = node(id);
    if (n.pending_stop == ExitReason::none) return;
    n.pending_stop = ExitReason::none;
    supervision(n.parent).to_stop.erase(n.rank);
}

void Turn::start_when_due(NodeId id) {
    const Node& n = node(id);
    if (n.in_order) return attend(n.parent);
    if (n.due == StartReason::none || n.phase != Phase::down || n.death_waits || n.retired) return;
    if (now_ < n.not_before) return set_deadline(id, n.not_before);
    start(id);
}

void Turn::start(NodeId id) {
    Node& n = node(id);
    enter(id, Phase::starting);
    if (n.automatic && n.tries == 0 && n.serial != 0) ++n.restarts;
    n.serial = ++state_.last_serial;
    n.was_ready = false;
    n.asked = false;
    if (n.spec->supervisor) return start_children(id);
    set_deadline(id, after(now_, n.spec->worker->start_timeout));
    actions_.emplace_back(Spawn{run_of(state_, id)});
}

void Turn::become_ready(NodeId id) {
    const Node& n = node(id);
    const Duration took = now_ - n.since;
    enter(id, Phase::running);
    if (n.spec->supervisor) {
        note(Note::Kind::ready, id, fmt::format("{} is running", n.name));
    } else if (n.spec->worker->ready.kind == spec::Ready::Kind::exec) {
        note(Note::Kind::ready, id, fmt::format("{} is running (pid {})", n.name, n.pid));
    } else {
        note(Note::Kind::ready, id, fmt::format("{} is ready after {}", n.name, format_duration(took)));
    }
    fulfil_start(id);
    if (id == root_node) actions_.emplace_back(TreeUp{});
}

// A start that a strategy is about to redo pays no debt.
void Turn::fulfil_start(NodeId id) {
    node(id).was_ready = true;
    if (node(id).pending_stop != ExitReason::none || node(id).asked) return;
    clear_start(id);
    wake_waiters(id, true);
}

void Turn::begin_stopping(NodeId id, ExitReason why, std::string detail) {
    enter(id, Phase::stopping);
    node(id).end = ExitInfo{.why = why, .detail = std::move(detail)};
}

void Turn::ask_to_stop(NodeId id, ExitReason why) {
    Node& n = node(id);
    if (n.phase == Phase::down || n.asked) return;
    n.asked = true;
    const bool was_up = is_up(n);
    if (was_up) begin_stopping(id, why);
    if (n.spec->worker) {
        if (was_up) signal_worker(id);
        return;
    }
    if (was_up) note(Note::Kind::stopping, id, fmt::format("stopping {}", n.name));
    if (n.spec->shutdown.brutal_kill) return kill(id, "has shutdown = \"brutal_kill\"");
    if (!n.end.killed) set_deadline(id, std::min(n.deadline, after(now_, n.spec->shutdown.timeout)));
    if (was_up) stop_children(id);
}

// `because` is empty for the children of a supervisor that is being killed.
void Turn::kill(NodeId id, std::string_view because) {
    Node& n = node(id);
    if (n.phase == Phase::down || (n.phase == Phase::stopping && n.end.killed)) return;
    if (is_up(n)) {
        n.asked = true;
        begin_stopping(id, because.empty() ? ExitReason::with_supervisor : ExitReason::by_user);
    }
    n.end.killed = true;
    const std::string_view whom = n.spec->supervisor  ? "all that is left of it"
                                  : n.end.main_exited ? "what it left behind"
                                                      : "it";
    note(Note::Kind::killing, id,
         because.empty() ? fmt::format("killing {}", n.name)
                         : fmt::format("{} {}; killing {}", n.name, because, whom))
        .routine = because.empty();
    if (n.spec->worker) {
        set_deadline(id, now_ + time_for_kill_to_work);
        actions_.emplace_back(Kill{run_of(state_, id)});
        return;
    }
    set_deadline(id, never);
    const std::vector<NodeId>& children = supervision(id).children;
    for (auto child = children.rbegin(); child != children.rend(); ++child) {
        cancel_start(*child, "was not started, as its supervisor was killed");
        forget_death(*child);
        if (node(*child).phase == Phase::down) continue;
        node(*child).cause = n.cause;
        kill(*child, "");
        node(*child).asked = true;
    }
    attend(id);
}

void Turn::announce_end(NodeId id) {
    Node& n = node(id);
    enter(id, Phase::down);
    std::string reason = describe(n.end);
    Note& ended = note(Note::Kind::ended, id,
                       n.pid != 0 ? fmt::format("{} (pid {}) {}", n.name, n.pid, reason)
                                  : fmt::format("{} {}", n.name, reason));
    ended.reason = std::move(reason);
    ended.failure = is_failure(n.end);
    if (n.end.why == ExitReason::gave_up) {
        walk(state_, id, [&](NodeId below) {
            if (node(below).spec->worker) actions_.emplace_back(SetAside{node(below).name});
        });
    }
    spread_end(id);
    n.pid = 0;
}

void Turn::go_down(NodeId id) {
    Node& n = node(id);
    const bool wanted = n.asked || n.pending_stop != ExitReason::none || n.held || n.retired;
    announce_end(id);
    if (n.spec->supervisor) drop_dynamic_children(id);
    wake_waiters(id, false);

    if (id == root_node) {
        if (wanted && !state_.shutting_down) return start_when_due(id);
        cancel_start(id, describe(n.end));
        state_.shutting_down = state_.over = true;
        actions_.emplace_back(TreeDown{n.end});
        return;
    }
    clear_stop(id);
    attend(n.parent);
    if (n.doomed) return erase(id);
    if (wanted) return start_when_due(id);
    if (n.was_ready) return on_death(id);
    on_failed_start(id);
}

}  // namespace supd::engine
