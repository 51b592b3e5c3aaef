// `spawn` with an owner.

#include <map>
#include <set>

#include "invariant.hpp"

namespace supd::simulator {
namespace {

class OwnersKeepTheirRules : public Invariant {
    struct Owned {
        Run owner;
        std::string owner_name;
        // With the name these identify it, since another instance may get that name within one event.
        uint32_t pool_serial = 0;
        uint32_t rank = 0;
        bool is_linked = true;
    };

    void after(const Transition& m) override {
        note_command(m);
        check_ends(m);
        std::erase_if(owned_, [&](const auto& each) { return id_of(m, each.first, each.second) == no_node; });
        for (const auto& [name, owned] : owned_) check_instance(m, find(m.state, name), owned);
        require(m.state.owners.by_instance.size() == owned_.size(), "an instance has an owner unasked");
        for (const NodeId id : m.began_to_stop) {
            if (m.node(id).exit.reason != ExitReason::with_owner) continue;
            const auto owned = owned_.find(m.node(id).name);
            require(owned != owned_.end() && node_of(m.state, owned->second.owner) == nullptr,
                    "{} is stopped for an owner that has not ended", m.node(id).name);
        }
        m.each<Reply>([&](const Reply& reply) { check_stop_is_complete(reply); });
        before_.clear();
        for (const NodeId id : m.state.by_name)
            before_[m.node(id).name] = {run_of(m.state, id), m.node(id).state};
    }

    static NodeId id_of(const Transition& m, const std::string& name, const Owned& owned) {
        const NodeId id = find(m.state, name);
        const bool is_same = id != no_node && m.node(id).rank == owned.rank &&
                             m.node(m.node(id).parent).serial == owned.pool_serial;
        return is_same ? id : no_node;
    }

    void note_command(const Transition& m) {
        if (!m.has<Accepted>()) return;
        if (const auto* spawn = m.command<request::Spawn>())
            m.each<Accepted>([&](const Accepted& accepted) { note_spawn(m, *spawn, accepted.name); });
        if (const auto* link = m.command<request::Link>()) note_link(link->names, true);
        if (const auto* unlink = m.command<request::Unlink>()) note_link(unlink->names, false);
        if (const auto* stop = m.command<request::Stop>(); stop != nullptr && stop->names.size() == 1) {
            const auto [run, state] = before_.at(stop->names.front());
            if (state >= ChildState::starting) stops_[m.event_as<Command>()->request] = run;
        }
        if (m.command<request::Scale>() == nullptr) return;
        for (const NodeId id : m.began_to_stop) {
            // The scale may let an earlier command go on to restart the instance, which does not remove it.
            const bool is_removed =
                m.node(id).exit.reason == ExitReason::by_user && m.node(id).goal == Goal::remove_when_down;
            require(!owned_.contains(m.node(id).name) || !is_removed, "scale stops {}, which has an owner",
                    m.node(id).name);
        }
    }

    void note_spawn(const Transition& m, const request::Spawn& spawn, const std::string& name) {
        owned_.erase(name);
        if (spawn.owner.empty()) return;
        const auto [run, state] = before_.at(spawn.owner);
        require(state == ChildState::starting || state == ChildState::running,
                "{} becomes an owner while it is {}", spawn.owner, name_of(state));
        Owned& owned = owned_[name] = {run, spawn.owner};
        if (const NodeId id = find(m.state, name); id != no_node) {
            owned.pool_serial = m.node(m.node(id).parent).serial;
            owned.rank = m.node(id).rank;
        }
    }

    void note_link(const request::Names& pair, bool is_linked) {
        for (const size_t index : {0U, 1U}) {
            const auto owned = owned_.find(pair[index]);
            if (owned != owned_.end() && owned->second.owner_name == pair[1 - index])
                owned->second.is_linked = is_linked;
        }
    }

    // An owner that traps exits hears once of each end, and any other does not outlive a failure.
    void check_ends(const Transition& m) const {
        std::map<std::string, int> unheard;
        m.each<Note>([&](const Note& note) {
            const auto* end = note.as<note::Ended>();
            const auto owned = owned_.find(note.name);
            if (end == nullptr || owned == owned_.end() || m.reloaded) return;
            const Run run = owned->second.owner;
            const Node* owner = node_of(m.state, run);
            if (owner == nullptr || (!is_up(*owner) && (owner->exit.main_exited || owner->exit.killed)))
                return;
            if (owner->spec->worker->trap_exit) {
                // After `unlink`, another link between the two can still tell of a failure.
                if (owned->second.is_linked || !is_failure(end->exit))
                    unheard[note.name] += owned->second.is_linked ? 1 : 0;
            } else if (owned->second.is_linked && is_failure(end->exit) &&
                       end->exit.reason != ExitReason::link) {
                require(is_being_stopped(m.state, run.node), "{} outlives the failure of its {}", owner->name,
                        note.name);
            }
        });
        m.each<Deliver>([&](const Deliver& each) {
            const std::string& name = each.message.name;
            if (each.message.from_link && unheard.contains(name) && owned_.at(name).owner == each.to.run)
                --unheard[name];
        });
        for (const auto& [name, count] : unheard)
            require(count == 0, "the owner of {} hears too {} of its end", name,
                    count > 0 ? "little" : "much");
    }

    static void check_instance(const Transition& m, NodeId id, const Owned& owned) {
        const Node& node = m.node(id);
        const Ownership* ownership = ownership_of(m.state, id);
        require(ownership != nullptr && ownership->run == owned.owner, "{} has lost its owner", node.name);
        if (node_of(m.state, owned.owner) != nullptr) return;
        require(is_stopping(node), "{} outlives the run of its owner", node.name);
        const NodeId successor = find(m.state, owned.owner_name);
        require(successor == no_node || is_down(m.node(successor)) || m.node(successor).spec->supervisor,
                "{} starts again beside {}, which its last run owned", owned.owner_name, node.name);
    }

    void check_stop_is_complete(const Reply& reply) {
        const auto stop = stops_.extract(reply.request);
        if (!stop) return;
        for (const auto& [name, owned] : owned_)
            require(owned.owner != stop.mapped(), "the stop of {} is answered before {} is gone",
                    owned.owner_name, name);
    }

    std::map<std::string, Owned> owned_;
    std::map<std::string, std::pair<Run, ChildState>> before_;  // this event
    std::map<RequestId, Run> stops_;
};

}  // namespace

void add_owner_invariants(Invariants& all) { all.push_back(std::make_unique<OwnersKeepTheirRules>()); }

}  // namespace supd::simulator
