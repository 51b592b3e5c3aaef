#include "invariant.hpp"

namespace supd::simulator {
namespace {

// The command of this event, if the engine took it.
const Command* accepted_command(const Transition& m) {
    return m.has<Accepted>() ? m.event_as<Command>() : nullptr;
}

class EachCommandIsAnsweredOnce : public Invariant {
    void after(const Transition& m) override {
        if (const auto* command = std::get_if<Command>(&m.event)) {
            unanswered_.emplace(command->request, *command);
            require(accepted_command(m) != nullptr || m.command<request::Shutdown>() != nullptr ||
                        (m.actions.size() == 1 && std::holds_alternative<Reply>(m.actions.front())),
                    "a command that is refused does something");
        }
        m.each<Reply>([&](const Reply& reply) {
            require(unanswered_.contains(reply.request), "command {} is answered twice", reply.request);
            if (reply.outcome == Reply::Outcome::done) check_effect(m, unanswered_.at(reply.request));
            unanswered_.erase(reply.request);
        });
        if (m.state.tree == TreeState::finished) at_rest(m.state);
    }

    // A later command can undo an earlier one before that is answered, so only a stop that still holds is
    // checked.
    static void check_effect(const Transition& m, const Command& command) {
        require(!std::holds_alternative<request::Shutdown>(command.body) || has_ended(m.state),
                "a shutdown is answered too soon");
        const auto* stop = std::get_if<request::Stop>(&command.body);
        if (stop == nullptr || stop->names.size() != 1) return;
        const NodeId id = find(m.state, stop->names.front());
        require(id == no_node || is_supervised(m.node(id)) || is_down(m.node(id)),
                "the stop of {} is answered too soon", stop->names.front());
    }

    void at_rest(const State&) override {
        if (!unanswered_.empty())
            throw Violation{fmt::format("command {} is never answered", unanswered_.begin()->first)};
    }

    std::map<RequestId, Command> unanswered_;
};

class StoppedByHandStaysStopped : public Invariant {
    void after(const Transition& m) override {
        if (const auto* boot = m.event_as<Boot>(); boot != nullptr && !boot->only.empty())
            note_left_out(m, boot->only);
        note_replacements(m);
        note_new_workers(m);
        if (accepted_command(m) != nullptr) {
            if (const auto* stop = m.command<request::Stop>()) note_stopped(m, stop->names);
            if (const auto* start = m.command<request::Start>()) note_started(m, start->names);
            if (const auto* restart = m.command<request::Restart>()) note_started(m, restart->names);
        }
        note_restart_of_tree(m);
        // A reload can also give the name to a new supervisor, which running workers move into.
        std::erase_if(stopped_, [&](const std::string& name) {
            const NodeId id = find(m.state, name);
            return id == no_node || (m.reloaded && m.node(id).spec->supervisor && !is_down(m.node(id)) &&
                                     is_supervised(m.node(id)));
        });
        for (const NodeId id : m.began_to_start)
            require(!stopped_.contains(m.node(id).name), "{} starts though it was stopped by hand",
                    m.node(id).name);
    }

    // Every child is new after it, even if the event that let it finish was a stop.
    void note_restart_of_tree(const Transition& m) {
        const auto* reload = accepted_command(m) != nullptr ? m.command<ReloadTree>() : nullptr;
        awaits_restart_ |= reload != nullptr && reload->restarts;
        bool has_applied = false;
        m.each<Note>([&](const Note& note) { has_applied |= note.as<note::Reloaded>() != nullptr; });
        if (!has_applied || !std::exchange(awaits_restart_, false)) return;
        stopped_.clear();
        known_.clear();
        note_new_workers(m);
    }

    // A reload that replaces a child forgets only the stops that came before it.
    void note_replacements(const Transition& m) {
        if (accepted_command(m) != nullptr) {
            if (const auto* stop = m.command<request::Stop>())
                later_stops_.insert(stop->names.begin(), stop->names.end());
            if (const auto* reload = m.command<ReloadTree>()) {
                for (const std::string& top : reload->replaced) {
                    if (const NodeId id = find(m.state, top); id != no_node)
                        walk(m.state, id, [&](NodeId below) { later_stops_.erase(m.node(below).name); });
                }
            }
        }
        for (const std::string& name : m.replaced) {
            if (!later_stops_.contains(name)) stopped_.erase(name);
            known_.erase(name);
        }
        if (!m.state.next_root) later_stops_.clear();
    }

    // One that has no `start_at_boot` enters the tree as if it had been stopped.
    void note_new_workers(const Transition& m) {
        const auto* boot = m.event_as<Boot>();
        if (!is_booted_ && boot == nullptr) return;
        is_booted_ = true;
        std::set<std::string> names;
        for (const NodeId id : m.state.by_name) {
            const Node& node = m.node(id);
            names.insert(node.name);
            const bool is_named = boot != nullptr && std::ranges::count(boot->only, node.name) > 0;
            const bool is_from_file = !node.added_by_user && node.name == node.spec->name;
            if (!known_.contains(node.name) && !node.spec->starts_at_boot() && is_from_file && !is_named)
                stopped_.insert(node.name);
        }
        known_ = std::move(names);
    }

    void note_left_out(const Transition& m, const request::Names& only) {
        walk(m.state, root_node, [&](NodeId id) {
            const auto is_related = [&](const std::string& name) {
                const NodeId named = find(m.state, name);
                return is_within(m.state, id, named) || is_within(m.state, named, id);
            };
            if (std::ranges::none_of(only, is_related)) stopped_.insert(m.node(id).name);
        });
    }

    void note_stopped(const Transition& m, const request::Names& names) {
        for (const std::string& name : names) {
            const NodeId id = find(m.state, name);
            if (id != no_node && !m.node(id).added_by_user && suffix_of(m.node(id)).empty())
                stopped_.insert(name);
        }
    }

    void note_started(const Transition& m, const request::Names& names) {
        for (const std::string& name : names) {
            const NodeId id = find(m.state, name);
            if (id == no_node) continue;
            walk(m.state, id, [&](NodeId below) { stopped_.erase(m.node(below).name); });
            // The command would have been refused, unless these are up or were only left out of the boot.
            for (NodeId above = id; above != no_node; above = m.node(above).parent) {
                if (is_supervised(m.node(above))) stopped_.erase(m.node(above).name);
            }
        }
    }

    void at_rest(const State& state) override {
        for (const std::string& name : stopped_)
            require(!is_up(state.nodes[find(state, name)]), "{} was never stopped", name);
    }

    std::set<std::string> stopped_;
    std::set<std::string> known_;
    std::set<std::string> later_stops_;
    bool is_booted_ = false;
    bool awaits_restart_ = false;
};

// A start that has to wait can be undone before it is answered, so only one that is answered at once is
// checked.
class StartLeavesNothingDown : public Invariant {
    void after(const Transition& m) override {
        const auto* start = m.command<request::Start>();
        if (start == nullptr) return;
        m.each<Reply>([&](const Reply& reply) {
            if (reply.request != m.event_as<Command>()->request || reply.outcome != Reply::Outcome::done)
                return;
            for (const std::string& name : start->names)
                walk(m.state, find(m.state, name), [&](NodeId id) { check(m, id); });
        });
    }

    static void check(const Transition& m, NodeId id) {
        const Node& node = m.node(id);
        if (!is_running(node) || is_being_stopped(m.state, id)) return;
        require(!node.spec->is_pool() || missing_instances(m.state, id) == 0, "start does not fill {}",
                node.name);
        // A supervisor that was down starts as it does at boot, without the children that have no autostart.
        bool was_down = false;
        m.each<Note>([&](const Note& note) {
            was_down |= note.name == node.name && note.as<note::Starting>() != nullptr;
        });
        for (const NodeId child : children_of(m.state, id)) {
            const Node& c = m.node(child);
            if (was_down && !c.spec->autostart) continue;
            require(status_of(c) != Status::failed || c.spec->restart == spec::Restart::temporary,
                    "start succeeds, and leaves {} failed", c.name);
        }
    }
};

class RollsTakeTurns : public Invariant {
    void after(const Transition& m) override {
        std::map<NodeId, RequestId> rolls;
        for (const auto& [id, waiter] : m.state.waiters) {
            const PendingCommand& command = m.state.commands.at(waiter.request);
            if (!command.is_rolling()) continue;
            const NodeId pool = m.node(id).parent;
            // A roll that stops an owner also waits for the owner's instances, in whatever pool they are.
            if (ownership_of(m.state, id) != nullptr && m.node(pool).name != command.rolled_pool) continue;
            require(rolls.try_emplace(pool, waiter.request).first->second == waiter.request,
                    "two rolling restarts work on {} at once", m.node(pool).name);
        }
    }
};

class NewestFileCounts : public Invariant {
    void after(const Transition& m) override {
        if (accepted_command(m) != nullptr && m.command<ReloadTree>() != nullptr)
            newest_ = m.command<ReloadTree>()->root;
        // A snapshot in between makes copies of the specs, but keeps the names.
        bool has_applied = false;
        m.each<Note>([&](const Note& note) { has_applied |= note.as<note::Reloaded>() != nullptr; });
        require(!has_applied || names_in(*m.node(root_node).spec) == names_in(*newest_),
                "a reload has applied an older file");
    }

    static std::vector<std::string> names_in(const spec::Child& root) {
        std::vector<std::string> names;
        spec::walk(root, [&](const spec::Child& child) { names.push_back(child.name); });
        return names;
    }

    spec::ChildPtr newest_;
};

// supd ends once, with nothing left, and never because root was stopped or restarted by hand.
class TreeEndsOnce : public Invariant {
    void after(const Transition& m) override {
        m.each<ShutdownRequested>([&](ShutdownRequested) { told_ = true; });
        m.each<Finished>([&](const Finished&) {
            require(!std::exchange(ended_, true), "the tree ends twice");
            require(told_ || !was_requested(m.state.root_exit.reason),
                    "supd ends, though only root was stopped");
        });
        if (!ended_) return;
        walk(m.state, root_node,
             [&](NodeId id) { require(is_down(m.node(id)), "{} is left after the end", m.node(id).name); });
        require(m.state.deadlines.empty(), "a deadline is left after the end");
    }

    void at_rest(const State&) override { require(ended_ || !told_, "the shutdown never ends"); }

    bool told_ = false;
    bool ended_ = false;
};

}  // namespace

void add_command_invariants(Invariants& all) {
    all.push_back(std::make_unique<EachCommandIsAnsweredOnce>());
    all.push_back(std::make_unique<StoppedByHandStaysStopped>());
    all.push_back(std::make_unique<StartLeavesNothingDown>());
    all.push_back(std::make_unique<RollsTakeTurns>());
    all.push_back(std::make_unique<NewestFileCounts>());
    all.push_back(std::make_unique<TreeEndsOnce>());
}

}  // namespace supd::simulator
