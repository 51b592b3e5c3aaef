#include "turn.hpp"

namespace supd::engine {

// A supervisor that starts remembers nothing, but for which children were stopped by hand.
void Turn::start_children(NodeId id) {
    const Node& n = node(id);
    const spec::Supervisor& own = rules(id);
    Supervision& s = supervision(id);
    s.restarts.clear();
    s.first_failure = {};
    s.last_id = 0;
    note(Note::Kind::starting, id, fmt::format("{} is starting", n.name)).routine = true;
    while (own.is_pool() && s.last_id < own.instances) create_instance(id, std::to_string(++s.last_id));
    for (const NodeId child : s.children) {
        Node& c = node(child);
        c.streak = 0;
        if (c.held || (!c.spec->autostart && !own.is_pool())) continue;
        c.cause = n.cause;
        owe_start(child, StartReason::first, !own.is_parallel());
        c.automatic = n.automatic;
        if (own.is_parallel()) start_when_due(child);
    }
    attend(id);
}

void Turn::stop_children(NodeId id) {
    // Oldest first, for those that stop at once: the kernel looks for an ended child from the oldest on, so
    // reaping them in any other order takes quadratic time. The others' queue is paid from its end.
    for (const NodeId child : supervision(id).children) {
        cancel_start(child, "was not started, as its supervisor is stopping");
        forget_death(child);
        if (node(child).phase == Phase::down) continue;
        node(child).cause = node(id).cause;
        if (rules(id).is_parallel()) {
            ask_to_stop(child, ExitReason::with_supervisor);
        } else {
            owe_stop(child, ExitReason::with_supervisor);
        }
    }
    attend(id);
}

// Whether OTP's supervisor would be in the middle of something. It has no backoff to sit out.
bool Turn::is_busy(NodeId id) {
    const Supervision& s = supervision(id);
    if (!restarts_groups(rules(id).strategy)) return node(id).phase == Phase::starting;
    if (!s.to_stop.empty()) return true;
    if (s.to_start.empty()) return false;
    const Node& next = node(s.to_start.begin()->second);
    return next.phase != Phase::down || (!next.death_waits && next.not_before <= now_);
}

// Takes the supervisor's next step, if it has one that it can take now.
void Turn::advance(NodeId id) {
    const auto found = state_.supervisions.find(id);
    if (found == state_.supervisions.end() || node(id).phase == Phase::down) return;
    Supervision& s = found->second;
    const Node& n = node(id);

    const bool job_done = s.to_stop.empty() && s.to_start.empty();
    if (n.phase == Phase::starting && s.first_starts == 0 && job_done) become_ready(id);
    while (is_up(n) && !s.deaths.empty() &&
           (!is_busy(id) || after(s.deaths.front().at, longest_exit_delay) <= now_)) {
        handle_oldest_death(id);
    }
    if (is_up(n)) set_deadline(id, s.deaths.empty() ? never : after(s.deaths.front().at, longest_exit_delay));

    if (!s.to_stop.empty()) {
        const NodeId last = s.to_stop.rbegin()->second;
        ask_to_stop(last, node(last).pending_stop);
    } else if (n.phase == Phase::stopping) {
        if (s.active == 0) go_down(id);
    } else if (!s.to_start.empty()) {
        const NodeId next = s.to_start.begin()->second;
        if (node(next).phase != Phase::down || node(next).death_waits || node(next).retired) return;
        if (now_ < node(next).not_before) return set_deadline(next, node(next).not_before);
        start(next);
    }
}

}  // namespace supd::engine
