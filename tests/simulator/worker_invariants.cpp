// Stop commands, STOPPING=1, memory_max, and spawns that meet a shortage.

#include "invariant.hpp"

namespace supd::simulator {
namespace {

// A stop command takes the place of the stop signal, unless it fails. It outlives its worker by a second at
// most.
class StopCommandsReplaceTheSignal : public Invariant {
    void after(const Transition& m) override {
        for (auto& [run, limit] : running_) limit = m.delayed(limit, run);
        if (const auto* exited = m.event_as<Exited>(); exited != nullptr && running_.contains(exited->run))
            running_[exited->run] = m.now + 1s;

        std::set<Run> needs_signal;
        if (const auto* exited = m.event_as<StopCommandExited>()) {
            const auto entry = running_.extract(exited->run);
            if (entry && entry.mapped() == never && !exited->error.empty()) needs_signal.insert(exited->run);
        }
        m.each<Stop>([&](const Stop& stop) {
            const Subject& subject = stop.subject;
            if (needs_signal.erase(subject.run) > 0) return;
            require(subject.pid == 0 || subject.worker().stop_command.argv.empty(),
                    "{} gets its stop signal, though its stop_command has not failed", subject.name);
        });
        require(needs_signal.empty(), "a stop_command has failed, and no stop signal follows");

        m.each<RunStopCommand>([&](const RunStopCommand& command) {
            const Subject& subject = command.subject;
            require(subject.pid != 0, "the stop_command of {} has no process to stop", subject.name);
            require(running_.emplace(subject.run, never).second, "the stop_command of {} runs twice",
                    subject.name);
        });
        m.each<KillStopCommand>([&](const KillStopCommand& kill) {
            require(running_.erase(kill.run) == 1, "a stop_command that does not run is killed");
        });
        m.each<Kill>([&](const Kill& kill) {
            require(!running_.contains(kill.run), "a worker is killed without its stop_command");
        });
        for (const auto& [run, limit] : running_)
            require(m.now <= limit, "the stop_command of {} outlives it", m.node(run.node).name);
    }

    void at_rest(const State&) override { require(running_.empty(), "a stop_command runs for ever"); }

    std::map<Run, Time> running_;  // by when each must be gone; `never` while its worker lives
};

// After STOPPING=1 a worker is not checked any more, and has its `shutdown` time to exit, no more and no
// less.
class AnnouncedStopsAreTimed : public Invariant {
    void after(const Transition& m) override {
        for (auto& [run, due] : due_) due = m.delayed(due, run);
        if (const auto* announced = m.event_as<StopAnnounced>()) note_announcement(m, announced->run);
        if (const auto* withdrawn = m.event_as<StopWithdrawn>()) due_.erase(withdrawn->run);
        if (const auto* successor = m.event_as<MainFound>()) due_.erase(successor->run);
        if (const auto* more = m.event_as<ExtendTimeout>(); more != nullptr && due_.contains(more->run))
            due_[more->run] = std::max(due_[more->run], supd::after(m.now, more->time));
        m.each<StartChecks>([&](const StartChecks& checks) {
            require(!due_.contains(checks.subject.run), "{} is checked after STOPPING=1",
                    checks.subject.name);
        });
        std::erase_if(due_, [&](const auto& each) {
            const Node* node = node_of(m.state, each.first);
            if (node == nullptr) return true;
            const bool timed_out =
                is_stopping(*node) && node->exit.reason == ExitReason::watchdog && m.event_as<Tick>();
            require(!timed_out || m.now >= each.second, "{} is stopped too soon after STOPPING=1",
                    node->name);
            // With a pending stop it waits for its supervisor to reach it.
            return !is_up(*node) || has_pending_stop(*node);
        });
        for (const auto& [run, due] : due_)
            require(m.now <= due, "{} runs on after STOPPING=1", m.node(run.node).name);
    }

    void note_announcement(const Transition& m, Run run) {
        const Node* node = node_of(m.state, run);
        if (node == nullptr || !is_running(*node)) return;
        require(status_of(*node) == Status::stopping, "{} is not shown as stopping after STOPPING=1",
                node->name);
        if (!m.has<StopChecks>()) return;  // it had announced its stop already
        const spec::Shutdown& shutdown = node->spec->shutdown;
        due_.emplace(run, supd::after(m.now, shutdown.brutal_kill ? 5s : shutdown.timeout));
    }

    std::map<Run, Time> due_;
};

// A run that goes over its memory_max does not stay up, and its end is abnormal whatever its exit status is.
class MemoryMaxEndsTheRun : public Invariant {
    void after(const Transition& m) override {
        const auto* measured = m.event_as<MemoryExceeded>();
        const auto* exited = m.event_as<Exited>();
        const auto note_excess = [&](Run run) {
            if (const auto was_up = up_.find(run); was_up != up_.end()) over_[was_up->second] = run;
        };
        if (measured != nullptr) note_excess(measured->run);
        if (exited != nullptr && exited->oom_kill == OomKill::memory_max) note_excess(exited->run);
        m.each<Note>([&](const Note& note) {
            const auto* ended = note.as<note::Ended>();
            if (ended == nullptr || over_.erase(note.name) == 0) return;
            require(ended->exit.reason == ExitReason::memory_max && is_abnormal(ended->exit),
                    "{} has gone over its memory_max, but {}", note.name, describe(ended->exit));
        });
        for (const auto& [name, run] : over_) {
            const Node* node = node_of(m.state, run);
            require(node == nullptr || !is_up(*node), "{} runs on over its memory_max", name);
        }
        up_.clear();
        for (const NodeId id : m.state.by_name) {
            const Node& node = m.node(id);
            if (is_up(node) && !has_pending_stop(node)) up_.emplace(run_of(m.state, id), node.name);
        }
    }

    // Before this event. One with a pending stop waits for its supervisor to reach it.
    std::map<Run, std::string> up_;
    std::map<std::string, Run> over_;
};

// A shortage is no failed start. The spawns are tried again one at a time, ten times a second while they
// fail.
class PostponedSpawnsAreRetried : public Invariant {
    void after(const Transition& m) override {
        latest_ = m.delayed(latest_);
        if (const auto* spawned = m.event_as<Spawned>()) note_answer(spawned->run);
        if (const auto* failed = m.event_as<SpawnFailed>()) {
            const bool was_retry = retrying_ == failed->run;
            note_answer(failed->run);
            if (failed->is_shortage && starting_.contains(failed->run)) postpone(m, failed->run, was_retry);
        }
        m.each<Spawn>([&](const Spawn& spawn) {
            if (waiting_.erase(spawn.subject.run) == 0) return;
            require(!retrying_, "two postponed spawns are tried at once");
            require(m.now >= earliest_, "a postponed spawn is tried again too soon");
            retrying_ = spawn.subject.run;
            latest_ = never;
        });
        m.each<Spawn>([&](const Spawn& spawn) { starting_.insert(spawn.subject.run); });
        const auto is_cancelled = [&](Run run) {
            const Node* node = node_of(m.state, run);
            return node == nullptr || node->state != ChildState::starting;
        };
        std::erase_if(starting_, is_cancelled);
        std::erase_if(waiting_, is_cancelled);

        require(m.now <= latest_, "a postponed spawn is not tried again in time");
        latest_ = waiting_.empty() || retrying_ ? never : std::min(latest_, m.now + interval);
    }

    void note_answer(Run run) {
        if (retrying_ == run) retrying_.reset();
    }

    void postpone(const Transition& m, Run run, bool was_retry) {
        require(node_of(m.state, run) != nullptr, "a shortage counts as a failed start");
        waiting_.insert(run);
        if (was_retry) earliest_ = m.now + interval;
    }

    static constexpr Duration interval = 100ms;

    std::set<Run> starting_;
    std::set<Run> waiting_;
    std::optional<Run> retrying_;
    Time earliest_{};
    Time latest_ = never;
};

}  // namespace

void add_worker_invariants(Invariants& all) {
    all.push_back(std::make_unique<StopCommandsReplaceTheSignal>());
    all.push_back(std::make_unique<AnnouncedStopsAreTimed>());
    all.push_back(std::make_unique<MemoryMaxEndsTheRun>());
    all.push_back(std::make_unique<PostponedSpawnsAreRetried>());
}

}  // namespace supd::simulator
