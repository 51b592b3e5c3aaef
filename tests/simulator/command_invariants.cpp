#include <algorithm>

#include "invariant.hpp"

namespace supd::simulator {
namespace {

// The command of this moment, if the engine took it.
const Command* accepted_command(const Moment& m) {
    const bool accepted = std::ranges::any_of(
        m.actions, [](const Action& action) { return std::holds_alternative<Accepted>(action); });
    return accepted ? &std::get<Command>(m.event) : nullptr;
}

class EachCommandIsAnsweredOnce : public Invariant {
    void after(const Moment& m) override {
        if (const auto* command = std::get_if<Command>(&m.event)) {
            unanswered_.emplace(command->request, *command);
            require(accepted_command(m) != nullptr ||
                        (m.actions.size() == 1 && std::holds_alternative<Reply>(m.actions.front())),
                    "a command that is refused does something");
        }
        m.each<Reply>([&](const Reply& reply) {
            require(unanswered_.contains(reply.request), "command {} is answered twice", reply.request);
            if (reply.outcome == Reply::Outcome::done) check_effect(m, unanswered_.at(reply.request));
            unanswered_.erase(reply.request);
        });
        if (m.state.over) at_rest(m.state);
    }

    // A later command can undo an earlier one before that is answered, so only a hold that lasts is checked.
    static void check_effect(const Moment& m, const Command& command) {
        require(command.verb != Command::Verb::shutdown || m.state.over, "a shutdown is answered too soon");
        if (command.verb != Command::Verb::stop || command.names.size() != 1) return;
        const NodeId id = find(m.state, command.names.front());
        require(id == no_node || !m.node(id).held || m.node(id).phase == Phase::down,
                "the stop of {} is answered too soon", command.names.front());
    }

    void at_rest(const State&) override {
        if (!unanswered_.empty())
            throw Violation{fmt::format("command {} is never answered", unanswered_.begin()->first)};
    }

    std::map<RequestId, Command> unanswered_;
};

class StoppedByHandStaysStopped : public Invariant {
    void after(const Moment& m) override {
        if (const Command* command = accepted_command(m)) {
            for (const std::string& name : command->names) follow(m, command->verb, find(m.state, name));
        }
        // A reload can also give the name to a new supervisor, which running workers move into.
        std::erase_if(held_, [&](const std::string& name) {
            const NodeId id = find(m.state, name);
            return id == no_node || (m.reloaded && m.node(id).spec->supervisor &&
                                     m.node(id).phase != Phase::down && !m.node(id).held);
        });
        for (const NodeId id : m.began_to_start)
            require(!held_.contains(m.node(id).name), "{} starts though it was stopped by hand",
                    m.node(id).name);
    }

    void follow(const Moment& m, Command::Verb verb, NodeId id) {
        if (id == no_node) return;
        const Node& node = m.node(id);
        if (verb == Command::Verb::stop && !node.added && suffix_of(node).empty()) held_.insert(node.name);
        if (verb == Command::Verb::start || verb == Command::Verb::restart) {
            walk(m.state, id, [&](NodeId below) { held_.erase(m.node(below).name); });
        }
    }

    void at_rest(const State& state) override {
        for (const std::string& name : held_)
            require(!is_up(state.nodes[find(state, name)]), "{} was never stopped", name);
    }

    std::set<std::string> held_;
};

class NewestFileCounts : public Invariant {
    void after(const Moment& m) override {
        const Command* command = accepted_command(m);
        if (command != nullptr && command->verb == Command::Verb::reload) newest_ = command->child;
        // A snapshot in between makes copies of the specs, but keeps the names.
        require(!m.reloaded || names_in(*m.node(root_node).spec) == names_in(*newest_),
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
    void after(const Moment& m) override {
        const Command* command = accepted_command(m);
        told_ = told_ || (command != nullptr && command->verb == Command::Verb::shutdown);
        m.each<TreeDown>([&](const TreeDown& down) {
            require(!std::exchange(ended_, true), "the tree ends twice");
            require(told_ || !was_asked_for(down.end.why), "supd ends, though only root was stopped");
        });
        if (!ended_) return;
        walk(m.state, root_node, [&](NodeId id) {
            require(m.node(id).phase == Phase::down, "{} is left after the end", m.node(id).name);
        });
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
    all.push_back(std::make_unique<NewestFileCounts>());
    all.push_back(std::make_unique<TreeEndsOnce>());
}

}  // namespace supd::simulator
