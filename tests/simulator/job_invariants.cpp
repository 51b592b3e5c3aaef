// `schedule`, `max_runtime`, `recycle` and `keep_trying`.

#include "invariant.hpp"

namespace supd::simulator {
namespace {

template <typename Kind>
size_t count_notes(const Transition& m, const std::string& name) {
    size_t count = 0;
    m.each<Note>([&](const Note& note) { count += note.name == name && note.as<Kind>() != nullptr ? 1 : 0; });
    return count;
}

// A scheduled worker has a next time that fits its schedule. At that time it runs or is skipped, and at no
// other, unless a command asks for it.
class SchedulesAreKept : public Invariant {
    struct Seen {
        spec::Schedule schedule;
        Time next_run = never;
        bool was_starting = false;
    };

    void after(const Transition& m) override {
        if (const auto* set = m.event_as<ClockSet>())
            wall_offset_ = set->time.time_since_epoch() - m.now.time_since_epoch();
        note_command(m);
        for (const std::string& name : m.replaced) seen_.erase(name);
        std::map<std::string, Seen> seen;
        for (const NodeId id : m.state.by_name) {
            const Node& node = m.node(id);
            if (!node.spec->is_scheduled()) continue;
            if (!seen_.contains(node.name)) excuse_earlier_commands(node.name);
            Seen& now = seen[node.name] = {*node.spec->worker->schedule, never, bool{node.pending_start}};
            if (is_supervised(node) && is_running(m.node(node.parent)) &&
                !is_being_stopped(m.state, node.parent))
                now.next_run = checked_next_run(m, id, seen_[node.name]);
            check_start(m, id, seen_[node.name]);
        }
        seen_ = std::move(seen);
        m.each<Reply>([&](const Reply& reply) { asked_for_.erase(reply.request); });
    }

    void note_command(const Transition& m) {
        if (m.event_as<Command>() == nullptr) return;
        const RequestId request = m.event_as<Command>()->request;
        request::Names& names = asked_for_[request];
        if (const auto* start = m.command<request::Start>()) names = start->names;
        if (const auto* restart = m.command<request::Restart>()) names = restart->names;
        if (m.command<ReloadTree>() != nullptr) last_reload_ = request;
    }

    // They may have a start of this worker in hand, from before it had a schedule.
    void excuse_earlier_commands(const std::string& name) {
        for (auto& [request, names] : asked_for_) {
            if (request != last_reload_) names.push_back(name);
        }
    }

    void check_start(const Transition& m, NodeId id, const Seen& before) const {
        const Node& node = m.node(id);
        require(!node.pending_start.in_order && node.pending_start.reason != StartReason::first,
                "{} is scheduled, and its siblings wait for it", node.name);
        const bool starts = std::ranges::count(m.began_to_start, id) > 0;
        const bool is_due = m.event_as<JobTick>() != nullptr && before.next_run <= m.now;
        const bool is_asked_for = std::ranges::any_of(
            asked_for_, [&](const auto& each) { return std::ranges::count(each.second, node.name) > 0; });
        require(!starts || is_due || is_asked_for || before.was_starting, "{} runs out of its time",
                node.name);
        const bool is_held =
            !before.was_starting && node.pending_start &&
            (m.state.hooks.after_exits.contains(node.name) || waits_for_owned_instances(m.state, id));
        require(!is_due || (starts || is_held ? 1 : 0) + count_notes<note::RunSkipped>(m, node.name) == 1,
                "{} is due, and does not either run or get skipped", node.name);
    }

    // The cron lines of the random trees name every minute.
    Time checked_next_run(const Transition& m, NodeId id, const Seen& before) const {
        const Node& node = m.node(id);
        const spec::Schedule& schedule = *node.spec->worker->schedule;
        const Time next = m.state.jobs.next_run(m.state.jobs.by_node.at(id));
        require(next != never && m.state.jobs.next_deadline() <= next, "{} has no next run", node.name);
        if (before.next_run == never || before.schedule != schedule) return next;
        const bool has_fired = m.event_as<JobTick>() != nullptr && before.next_run <= m.now;
        if (!has_fired) {
            // Within one event, a command can suspend a schedule and another can resume it, and its
            // supervisor can stop and start again.
            const bool may_move = m.has<Reply>() ||
                                  count_notes<note::Starting>(m, m.node(node.parent).name) > 0 ||
                                  (schedule.is_cron() && m.event_as<ClockSet>() != nullptr);
            require(next == before.next_run || may_move, "the next run of {} has moved", node.name);
            return next;
        }
        const Duration period = schedule.is_cron() ? 1min : schedule.every;
        require(next > m.now && next <= m.now + period + schedule.jitter, "{} loses a run", node.name);
        const bool is_on_time =
            schedule.is_cron() ? (next.time_since_epoch() + wall_offset_) % period <= schedule.jitter
                               : (next - before.next_run + schedule.jitter) % period <= 2 * schedule.jitter;
        require(is_on_time, "the schedule of {} drifts", node.name);
        return next;
    }

    std::map<std::string, Seen> seen_;
    std::map<RequestId, request::Names> asked_for_;
    RequestId last_reload_ = no_request;
    Duration wall_offset_{};
};

class FailedRunsConcernNoOther : public Invariant {
    void after(const Transition& m) override {
        if (m.reloaded) return;
        const auto check = [&](const std::string& name) {
            const NodeId id = find(m.state, name);
            require(id == no_node || !m.node(id).spec->is_scheduled(), "a run of {} affects another child",
                    name);
        };
        m.each<Note>([&](const Note& note) {
            if (note.as<note::Restarting>() != nullptr) check(note.name);
            if (const auto* unwinding = note.as<note::Unwinding>()) check(unwinding->child);
            if (const auto* giving_up = note.as<note::GivingUp>()) check(giving_up->child);
            if (const auto* link = note.as<note::LinkBroken>()) check(link->partner);
        });
    }
};

class RunsEndAtTheirLimit : public Invariant {
    void after(const Transition& m) override {
        if (const auto* spawned = m.event_as<Spawned>()) began_.emplace(spawned->run, m.now);
        std::erase_if(began_, [&](const auto& each) {
            const Node* node = node_of(m.state, each.first);
            if (node == nullptr) return true;
            const Duration limit = node->spec->worker->max_runtime;
            if (is_stopping(*node)) {
                require(node->exit.reason != ExitReason::max_runtime || m.now - each.second >= limit ||
                            unlimited_.contains(each.first),
                        "{} is stopped before its max_runtime", node->name);
                return true;
            }
            // A run that had no limit may be timed from when it began to start, or became ready.
            if (limit == forever) unlimited_.insert(each.first);
            const Time end = supd::after(
                unlimited_.contains(each.first) ? std::max(node->since, each.second) : each.second, limit);
            const bool is_timed =
                m.state.jobs.next_deadline() <= end && (m.event_as<JobTick>() == nullptr || m.now < end);
            require(is_timed || has_pending_stop(*node), "{} runs past its max_runtime", node->name);
            return false;
        });
    }

    std::map<Run, Time> began_;
    std::set<Run> unlimited_;
};

// After a normal exit it comes back alone, at no cost to its supervisor, and never in a tight loop.
class RecyclingIsRoutine : public Invariant {
    void after(const Transition& m) override {
        if (m.event_as<Command>() != nullptr || m.event_as<FilesChanged>() != nullptr || m.has<Reply>())
            earliest_.clear();
        if (const auto* spawned = m.event_as<Spawned>()) began_[spawned->run.node] = m.now;
        m.each<Note>([&](const Note& note) {
            if (note.as<note::Restarting>() != nullptr || note.as<note::Starting>() != nullptr)
                earliest_.clear();
            const auto* end = note.as<note::Ended>();
            const NodeId id = find(m.state, note.name);
            if (end == nullptr || end->exit.reason != ExitReason::finished || !undisturbed_.contains(id) ||
                m.reloaded)
                return;
            const Node& node = m.node(id);
            require(count_notes<note::Restarting>(m, node.name) == 0, "recycling {} uses a restart",
                    node.name);
            require(node.pending_start || is_being_stopped(m.state, id) || !is_up(m.node(node.parent)),
                    "{} is not recycled", node.name);
            if (m.state.commands.empty()) earliest_[id] = began_[id] + 100ms;
        });
        for (const NodeId id : m.began_to_start) {
            const auto earliest = earliest_.extract(id);
            require(!earliest || m.now >= earliest.mapped(), "{} is recycled too soon", m.node(id).name);
        }
        undisturbed_.clear();
        for (const NodeId id : m.state.by_name) {
            const Node& node = m.node(id);
            if (node.spec->worker && node.spec->worker->recycle && is_supervised(node) &&
                !node.awaits_reload && node.state != ChildState::stopping && !has_pending_stop(node))
                undisturbed_.insert(id);
        }
    }

    std::set<NodeId> undisturbed_;
    std::map<NodeId, Time> began_;
    std::map<NodeId, Time> earliest_;  // unless a command or a supervisor starts it
};

class TryingGoesOn : public Invariant {
    void after(const Transition& m) override {
        m.each<Note>([&](const Note& note) {
            if (note.spec == nullptr || !note.spec->worker || !note.spec->worker->keep_trying) return;
            const auto* left = note.as<note::LeftDown>();
            require(left == nullptr || !left->after_command, "{} does not keep trying", note.name);
            const auto* retry = note.as<note::Retrying>();
            require(retry == nullptr || retry->retry <= note.spec->worker->start_retries.count ||
                        retry->delay > 0s,
                    "{} keeps trying in a tight loop", note.name);
        });
    }
};

}  // namespace

void add_job_invariants(Invariants& all) {
    all.push_back(std::make_unique<SchedulesAreKept>());
    all.push_back(std::make_unique<FailedRunsConcernNoOther>());
    all.push_back(std::make_unique<RunsEndAtTheirLimit>());
    all.push_back(std::make_unique<RecyclingIsRoutine>());
    all.push_back(std::make_unique<TryingGoesOn>());
}

}  // namespace supd::simulator
