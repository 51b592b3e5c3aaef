#include <algorithm>

#include "invariant.hpp"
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
    };

    void after(const Transition& m) override {
        if (const auto* failed = std::get_if<SpawnFailed>(&m.event)) runs_.erase(failed->run);
        if (const auto* swept = std::get_if<Swept>(&m.event)) runs_.erase(swept->run);
        const auto* exited = std::get_if<Exited>(&m.event);
        if (exited != nullptr && !exited->family_remains) runs_.erase(exited->run);

        m.each<Forget>([&](const Forget& forget) {
            require(!is_alive(forget.name), "{} is forgotten alive", forget.name);
        });
        m.each<Spawn>([&](const Spawn& spawn) {
            const Node& node = m.node(spawn.subject.run.node);
            require(!is_alive(node.name), "{} runs twice", node.name);
            runs_[spawn.subject.run] = {node.name, node.spec};
        });
        m.each<Stop>([&](const Stop& stop) {
            require(!std::exchange(live_run(stop.subject.run).told_to_stop, true), "{} is stopped twice",
                    live_run(stop.subject.run).name);
        });
        m.each<Sweep>([&](const Sweep& sweep) { live_run(sweep.run); });
        m.each<Kill>([&](const Kill& kill) { live_run(kill.run); });
        m.each<Deliver>([&](const Deliver& message) {
            const LiveRun& listener = live_run(message.to.run);
            require(listener.spec->worker->receives_messages(), "{} gets a message that it cannot read",
                    listener.name);
        });
        for (const auto& [run, live_run] : runs_) {
            const Node* node = node_of(m.state, run);
            require(node != nullptr, "the engine has lost {}", live_run.name);
            require(node->spec == live_run.spec || same_process(*node->spec, *live_run.spec),
                    "{} runs on with an old command", live_run.name);
        }
        const auto believed = std::ranges::count_if(
            m.state.nodes, [](const Node& node) { return !is_down(node) && node.spec->worker; });
        require(static_cast<size_t>(believed) == runs_.size(), "the engine waits for a process that is gone");
    }

    bool is_alive(const std::string& name) const {
        return std::ranges::any_of(runs_, [&](const auto& each) { return each.second.name == name; });
    }

    LiveRun& live_run(Run run) {
        require(runs_.contains(run), "an action is meant for a run that is over");
        return runs_.at(run);
    }

    std::map<Run, LiveRun> runs_;
};

// KILL comes when `shutdown` runs out, and no sooner unless someone asked for it.
class KillsAreOnTime : public Invariant {
    void after(const Transition& m) override {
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
        m.each<Kill>([&](const Kill& kill) {
            const Node& node = m.node(kill.run.node);
            const bool is_early = due_.contains(kill.run) && m.now < due_[kill.run];
            require(
                !is_early || forced_ || node.spec->shutdown.brutal_kill || m.node(node.parent).exit.killed,
                "{} is killed before its time", node.name);
            due_.erase(kill.run);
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
            if (failed && note.pid != 0 && !unlinked_ && !m.reloaded)
                check_partners(m, find(m.state, note.name));
        });
        for (const NodeId id : m.began_to_stop) {
            require(failure || m.node(id).exit.reason != ExitReason::link, "a normal end has stopped {}",
                    m.node(id).name);
        }
    }

    static void check_partners(const Transition& m, NodeId id) {
        if (id == no_node || !is_abnormal(m.node(id).exit) || m.node(id).exit.reason == ExitReason::link)
            return;
        for (const NodeId partner : links_of(m.state, id)) {
            const Node& node = m.node(partner);
            const bool is_spared = node.spec->worker->trap_exit || is_being_stopped(m.state, partner) ||
                                   std::ranges::count(m.began_to_start, partner) > 0;
            require(!is_up(node) || is_spared, "{} outlives its link to {}", node.name, m.node(id).name);
        }
    }

    bool unlinked_ = false;
};

}  // namespace

void add_process_invariants(Invariants& all) {
    all.push_back(std::make_unique<StateIsConsistent>());
    all.push_back(std::make_unique<OneRunEach>());
    all.push_back(std::make_unique<KillsAreOnTime>());
    all.push_back(std::make_unique<LinksFire>());
}

}  // namespace supd::simulator
