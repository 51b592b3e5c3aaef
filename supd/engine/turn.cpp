#include "turn.hpp"

#include <array>

namespace supd::engine {

std::string_view name_of(Note::Kind kind) {
    constexpr std::array names{"starting",   "ready",         "stopping",   "killing",
                               "sweeping",   "unkillable",    "ended",      "retrying",
                               "restarting", "left_down",     "crash_loop", "giving_up",
                               "unwinding",  "auto_shutdown", "commanded",  "reloaded"};
    return names.at(static_cast<size_t>(kind));
}

void Turn::on(const Boot&) {
    if (state_.shutting_down) return;
    owe_start(root_node, StartReason::first, false);
    start_when_due(root_node);
}

void Turn::on(const Tick&) {
    while (!state_.deadlines.empty() && state_.deadlines.begin()->first <= now_) {
        const NodeId id = state_.deadlines.begin()->second;
        set_deadline(id, never);
        expire(id);
    }
}

std::vector<Action> Turn::finish() {
    size_t supervisors = 0;
    size_t commands = 0;
    for (;;) {
        if (supervisors < supervisors_to_advance_.size()) {
            advance(supervisors_to_advance_[supervisors++]);
        } else if (commands < commands_to_proceed_.size()) {
            proceed(commands_to_proceed_[commands++]);
        } else {
            if (ties_changed_) index_ties();
            return std::move(actions_);
        }
    }
}

void Turn::set_deadline(NodeId id, Time deadline) {
    Node& n = node(id);
    if (n.deadline == deadline) return;
    state_.deadlines.erase({n.deadline, id});
    n.deadline = deadline;
    if (deadline != never) state_.deadlines.emplace(deadline, id);
}

void Turn::expire(NodeId id) {
    Node& n = node(id);
    switch (n.phase) {
    case Phase::down: return start_when_due(id);
    case Phase::starting:
    case Phase::running:
        if (n.spec->supervisor) return attend(id);  // a death has waited long enough
        if (n.cause == 0) n.cause = new_cause();
        note(Note::Kind::stopping, id,
             fmt::format("{} is not ready after {}; stopping it", n.name, format_duration(now_ - n.since)));
        return stop_failed_worker(id, ExitReason::start_timeout, "");
    case Phase::stopping:
        if (!n.end.killed) {
            return kill(id, fmt::format("has not stopped after {}", format_duration(now_ - n.since)));
        }
        note(Note::Kind::unkillable, id,
             fmt::format("{} has not ended since KILL, so it is probably stuck in the kernel, on a disk or a "
                         "network mount; still waiting for it",
                         n.name));
        return;
    }
}

void Turn::attend(NodeId supervisor) {
    if (supervisor != no_node) supervisors_to_advance_.push_back(supervisor);
}

Note& Turn::note(Note::Kind kind, NodeId id, std::string message) {
    const Node& n = node(id);
    return std::get<Note>(actions_.emplace_back(
        Note{.kind = kind, .cause = n.cause, .pid = n.pid, .name = n.name, .message = std::move(message)}));
}

}  // namespace supd::engine
