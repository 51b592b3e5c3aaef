#include <algorithm>

#include "invariant.hpp"
#include "supd/engine/consistency.hpp"

namespace supd::simulator {
namespace {

class StateIsConsistent : public Invariant {
    void after(const Moment& m) override {
        if (const Result<> sound = check_consistency(m.state); !sound) throw Violation{sound.error().message};
        require(m.state.deadlines.empty() || !std::holds_alternative<Tick>(m.event) ||
                    m.state.deadlines.begin()->first >= m.now,
                "a deadline that has passed is still set");
    }
};

// Never two runs of a worker, none that the engine has lost, and none that differs from the tree file.
class OneRunEach : public Invariant {
    struct Life {
        std::string name;
        spec::ChildPtr spec;
        bool told_to_stop = false;
    };

    void after(const Moment& m) override {
        if (const auto* failed = std::get_if<SpawnFailed>(&m.event)) lives_.erase(failed->run);
        if (const auto* swept = std::get_if<Swept>(&m.event)) lives_.erase(swept->run);
        const auto* exited = std::get_if<Exited>(&m.event);
        if (exited != nullptr && !exited->family_remains) lives_.erase(exited->run);

        m.each<Forget>([&](const Forget& forget) {
            require(!is_alive(forget.name), "{} is forgotten alive", forget.name);
        });
        m.each<Spawn>([&](const Spawn& spawn) {
            const Node& node = m.node(spawn.run.node);
            require(!is_alive(node.name), "{} runs twice", node.name);
            lives_[spawn.run] = {node.name, node.spec};
        });
        m.each<Stop>([&](const Stop& stop) {
            require(!std::exchange(life(stop.run).told_to_stop, true), "{} is stopped twice",
                    life(stop.run).name);
        });
        m.each<Sweep>([&](const Sweep& sweep) { life(sweep.run); });
        m.each<Kill>([&](const Kill& kill) { life(kill.run); });
        m.each<Deliver>([&](const Deliver& message) {
            const Life& listener = life(message.to);
            require(listener.spec->worker->receives_messages(), "{} gets a message that it cannot read",
                    listener.name);
        });
        for (const auto& [run, life] : lives_) {
            const Node* node = node_of(m.state, run);
            require(node != nullptr, "the engine has lost {}", life.name);
            require(node->spec == life.spec || same_process(*node->spec, *life.spec),
                    "{} runs on with an old command", life.name);
        }
        const auto believed = std::ranges::count_if(
            m.state.nodes, [](const Node& node) { return node.phase != Phase::down && node.spec->worker; });
        require(static_cast<size_t>(believed) == lives_.size(),
                "the engine waits for a process that is gone");
    }

    bool is_alive(const std::string& name) const {
        return std::ranges::any_of(lives_, [&](const auto& each) { return each.second.name == name; });
    }

    Life& life(Run run) {
        require(lives_.contains(run), "an action is meant for a run that is over");
        return lives_.at(run);
    }

    std::map<Run, Life> lives_;
};

// KILL comes when `shutdown` runs out, and no sooner unless someone asked for it.
class KillsAreOnTime : public Invariant {
    void after(const Moment& m) override {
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
        const auto* command = std::get_if<Command>(&m.event);
        forced_ = forced_ || (command != nullptr && command->force);
        m.each<Kill>([&](const Kill& kill) {
            const Node& node = m.node(kill.run.node);
            const bool is_early = due_.contains(kill.run) && m.now < due_[kill.run];
            require(!is_early || forced_ || node.spec->shutdown.brutal_kill || m.node(node.parent).end.killed,
                    "{} is killed before its time", node.name);
            due_.erase(kill.run);
        });
        std::erase_if(due_, [&](const auto& each) { return node_of(m.state, each.first) == nullptr; });
        for (const auto& [run, due] : due_)
            require(m.now <= due, "{} outlives its shutdown", m.node(run.node).name);
        if (m.state.pending.empty()) forced_ = false;
    }

    std::map<Run, Time> due_;
    bool forced_ = false;
};

// An abnormal end reaches each linked worker, and nothing else sets off a link.
class LinksFire : public Invariant {
    void after(const Moment& m) override {
        const auto* command = std::get_if<Command>(&m.event);
        unlinked_ = unlinked_ || (command != nullptr && command->verb == Command::Verb::unlink);
        bool failure = false;
        m.each<Note>([&](const Note& note) {
            failure = failure || note.failure;
            if (note.failure && note.pid != 0 && !unlinked_ && !m.reloaded)
                check_partners(m, find(m.state, note.name));
        });
        for (const NodeId id : m.began_to_stop) {
            require(failure || m.node(id).end.why != ExitReason::link, "a normal end has stopped {}",
                    m.node(id).name);
        }
    }

    static void check_partners(const Moment& m, NodeId id) {
        if (id == no_node || !is_abnormal(m.node(id).end) || m.node(id).end.why == ExitReason::link) return;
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
