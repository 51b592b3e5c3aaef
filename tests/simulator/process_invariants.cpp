#include <algorithm>

#include "invariant.hpp"
#include "supd/base/overloaded.hpp"
#include "supd/engine/consistency.hpp"

namespace supd::simulator {
namespace {

class StateIsConsistent : public Invariant {
    void after(const Transition& m) override {
        if (const Result<> sound = check_consistency(m.state); !sound) throw Violation{sound.error().message};
        require(m.state.deadlines.empty() || !std::holds_alternative<Tick>(m.event) ||
                    m.state.deadlines.begin()->first >= m.now,
                "a deadline that has passed is still set");
    }
};

// Never two runs of a worker, none that the engine has lost, and none that differs from the tree file.
class OneRunEach : public Invariant {
    struct LiveRun {
        std::string name;
        spec::ChildPtr spec;
        bool told_to_stop = false;
        bool has_process = true;
        bool has_stop_command = false;
        bool is_postponed = false;
        bool may_finish = false;  // it is a scheduled run, which a reload leaves alone
    };

    void note_event(const Transition& m) {
        if (const auto* failed = m.event_as<SpawnFailed>()) {
            live_run(failed->run).has_process = false;
            live_run(failed->run).is_postponed = failed->is_shortage;
        }
        if (const auto* exited = m.event_as<HookExited>();
            exited != nullptr && exited->kind == HookKind::before_start)
            live_run(exited->run).has_process = false;
        if (const auto* swept = m.event_as<Swept>()) live_run(swept->run).has_process = false;
        if (const auto* exited = m.event_as<Exited>())
            live_run(exited->run).has_process = exited->family_remains;
        if (const auto* exited = m.event_as<StopCommandExited>();
            exited != nullptr && runs_.contains(exited->run))
            live_run(exited->run).has_stop_command = false;
        drop_finished_runs(m);
    }

    // A postponed run has no process, so it is over as soon as the engine stops starting it.
    void drop_finished_runs(const Transition& m) {
        std::erase_if(runs_, [&](const auto& each) {
            const Node* node = node_of(m.state, each.first);
            const bool waits =
                each.second.is_postponed && node != nullptr && node->state == ChildState::starting;
            const bool is_retried = std::ranges::count(spawned_, each.first) > 0;
            return !each.second.has_process && !each.second.has_stop_command && !waits && !is_retried;
        });
    }

    void note_spawn(const Subject& subject) {
        if (const auto same = runs_.find(subject.run); same != runs_.end() && !same->second.has_process)
            runs_.erase(same);
        require(!is_alive(subject.name), "{} runs twice", subject.name);
        runs_[subject.run] = {subject.name, subject.spec};
    }

    void note_action(const Transition& m, const Action& action) {
        const Overloaded note{
            [&](const Forget& forget) {
                require(!is_alive(forget.name) || unkillable_run(m.state, forget.name) != nullptr,
                        "{} is forgotten alive", forget.name);
            },
            [&](const Spawn& spawn) { note_spawn(spawn.subject); },
            [&](const RunHook& hook) {
                if (hook.kind == HookKind::before_start) return note_spawn(hook.subject);
                require(!is_alive(hook.subject.name) || unkillable_run(m.state, hook.subject.name) != nullptr,
                        "the after_exit of {} runs beside it", hook.subject.name);
            },
            [&](const Stop& stop) {
                require(!std::exchange(live_run(stop.subject.run).told_to_stop, true), "{} is stopped twice",
                        stop.subject.name);
            },
            [&](const RunStopCommand& command) { live_run(command.subject.run).has_stop_command = true; },
            [&](const KillStopCommand& kill) {
                live_run(kill.run).has_stop_command = false;
                drop_finished_runs(m);
            },
            [&](const Sweep& sweep) { require(live_run(sweep.run).has_process, "nothing is left to sweep"); },
            [&](const Kill& kill) { require(live_run(kill.run).has_process, "nothing is left to kill"); },
            [&](const Deliver& message) {
                require(message.to.worker().receives_messages(), "{} gets a message that it cannot read",
                        message.to.name);
                // A postponed run can get a message and be cancelled within one event.
                if (message.to.pid != 0) live_run(message.to.run);
            },
            [](const auto&) {}};
        std::visit(note, action);
    }

    void after(const Transition& m) override {
        spawned_.clear();
        m.each<Spawn>([&](const Spawn& spawn) { spawned_.push_back(spawn.subject.run); });
        note_event(m);
        for (const Action& action : m.actions) note_action(m, action);
        for (auto& [run, live_run] : runs_) {
            if (m.state.unkillable.by_run.contains(run)) continue;
            const Node* node = node_of(m.state, run);
            require(node != nullptr, "the engine has lost {}", live_run.name);
            live_run.may_finish |= finishes_its_run(*live_run.spec, *node->spec);
            require(live_run.may_finish || node->spec == live_run.spec ||
                        same_process(*node->spec, *live_run.spec),
                    "{} runs on with an old command", live_run.name);
        }
        const auto believed = std::ranges::count_if(
            m.state.nodes, [](const Node& node) { return !is_down(node) && node.spec->worker; });
        require(static_cast<size_t>(believed) + m.state.unkillable.by_run.size() == runs_.size(),
                "the engine waits for a process that is gone");
    }

    bool is_alive(const std::string& name) const {
        return std::ranges::any_of(runs_, [&](const auto& each) { return each.second.name == name; });
    }

    LiveRun& live_run(Run run) {
        require(runs_.contains(run), "an action is meant for a run that is over");
        return runs_.at(run);
    }

    std::map<Run, LiveRun> runs_;
    std::vector<Run> spawned_;  // in this event
};

// KILL comes when `shutdown` runs out, and no sooner unless someone asked for it.
class KillsAreOnTime : public Invariant {
    void after(const Transition& m) override {
        for (auto& [run, due] : due_) due = m.delayed(due, run);
        for (const NodeId id : m.began_to_stop) {
            const Node& node = m.node(id);
            // In the event of a reload, the stop may have begun under either spec.
            if (node.spec->worker && !m.reloaded)
                due_[run_of(m.state, id)] = supd::after(m.now, node.spec->shutdown.timeout);
        }
        if (const auto* more = std::get_if<ExtendTimeout>(&m.event);
            more != nullptr && due_.contains(more->run)) {
            due_[more->run] = std::max(due_[more->run], supd::after(m.now, more->time));
        }
        const auto forces = [](const auto* command) { return command != nullptr && command->force; };
        forced_ = forced_ || forces(m.command<request::Stop>()) || forces(m.command<request::Shutdown>());
        const auto check_kill = [&](const auto& kill) {
            const Node& node = m.node(kill.run.node);
            const bool is_early = due_.contains(kill.run) && m.now < due_[kill.run];
            require(
                !is_early || forced_ || node.spec->shutdown.brutal_kill || m.node(node.parent).exit.killed,
                "{} is killed before its time", node.name);
            due_.erase(kill.run);
        };
        m.each<Kill>(check_kill);
        m.each<KillHook>([&](const KillHook& kill) {
            if (kill.kind == HookKind::before_start) check_kill(kill);
        });
        std::erase_if(due_, [&](const auto& each) { return node_of(m.state, each.first) == nullptr; });
        for (const auto& [run, due] : due_)
            require(m.now <= due, "{} outlives its shutdown", m.node(run.node).name);
        if (m.state.commands.empty()) forced_ = false;
    }

    std::map<Run, Time> due_;
    bool forced_ = false;
};

// An abnormal end reaches each linked worker, and nothing else sets off a link.
class LinksFire : public Invariant {
    void after(const Transition& m) override {
        unlinked_ = unlinked_ || m.command<request::Unlink>() != nullptr;
        bool failure = false;
        m.each<Note>([&](const Note& note) {
            const bool failed = note.as<note::Ended>() != nullptr && is_failure(note.as<note::Ended>()->exit);
            failure = failure || failed;
            if (failed && note.pid != 0 && !unlinked_ && !m.reloaded && !on_trial_.contains(note.name))
                check_partners(m, find(m.state, note.name));
        });
        on_trial_.clear();
        for (const NodeId id : m.state.by_name) {
            if (is_on_trial(m.state, id)) on_trial_.insert(m.node(id).name);
        }
        for (const NodeId id : m.began_to_stop) {
            require(failure || m.node(id).exit.reason != ExitReason::link, "a normal end has stopped {}",
                    m.node(id).name);
        }
    }

    static void check_partners(const Transition& m, NodeId id) {
        if (id == no_node || !is_abnormal(m.node(id).exit) || m.node(id).exit.reason == ExitReason::link)
            return;
        if (m.node(id).spec->is_scheduled() || m.node(id).spec->supervisor) return;
        for (const NodeId partner : links_of(m.state, id)) {
            const Node& node = m.node(partner);
            const bool is_spared = node.spec->supervisor || node.spec->worker->trap_exit ||
                                   is_being_stopped(m.state, partner) ||
                                   std::ranges::count(m.began_to_start, partner) > 0;
            require(!is_up(node) || is_spared, "{} outlives its link to {}", node.name, m.node(id).name);
        }
    }

    bool unlinked_ = false;
    std::set<std::string> on_trial_;  // before this event
};

}  // namespace

void add_process_invariants(Invariants& all) {
    all.push_back(std::make_unique<StateIsConsistent>());
    all.push_back(std::make_unique<OneRunEach>());
    all.push_back(std::make_unique<KillsAreOnTime>());
    all.push_back(std::make_unique<LinksFire>());
}

}  // namespace supd::simulator
