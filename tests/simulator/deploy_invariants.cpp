// min_uptime, surges, rolling reloads and `reload NAME`.

#include <map>
#include <set>

#include "invariant.hpp"

namespace supd::simulator {
namespace {

class MinUptimeIsKept : public Invariant {
    void after(const Transition& m) override {
        if (const auto* spawned = m.event_as<Spawned>()) note_condition(m, spawned->run, true);
        if (const auto* ready = m.event_as<BecameReady>()) note_condition(m, ready->run, false);
        std::erase_if(earliest_, [&](const auto& each) {
            const Node* node = node_of(m.state, each.first);
            require(node == nullptr || !node->was_ready || m.now >= each.second || m.reloaded,
                    "{} is ready before its min_uptime", m.node(each.first.node).name);
            return node == nullptr || node->state != ChildState::starting;
        });
        // A reload may have taken the key away from a worker that then says again that it is ready.
        if (m.reloaded) earliest_.clear();
        seen_.clear();
        for (const auto& [id, since] : m.state.min_uptimes) seen_.insert(run_of(m.state, id));
        for (const NodeId id : m.state.by_name) {
            if (is_running(m.node(id))) seen_.insert(run_of(m.state, id));
        }
    }

    void note_condition(const Transition& m, Run run, bool by_exec) {
        const Node* node = node_of(m.state, run);
        if (node == nullptr || !is_up(*node) || seen_.contains(run)) return;
        const spec::Worker& worker = *node->spec->worker;
        if (by_exec == (worker.ready.kind == spec::Ready::Kind::exec))
            earliest_.emplace(run, supd::after(m.now, worker.min_uptime));
    }

    std::map<Run, Time> earliest_;
    std::set<Run> seen_;  // those that had met their condition before this event
};

// A surge or a rolling reload stops a running instance only beside an extra one, and while none is starting.
class SurgesKeepPoolsFull : public Invariant {
    void after(const Transition& m) override {
        for (const auto& [id, waiter] : m.state.waiters) {
            const PendingCommand& command = m.state.commands.at(waiter.request);
            const Node& node = m.node(id);
            const bool is_replaced = command.is_rolling() && waiter.condition == WaitFor::down &&
                                     node.cause == command.cause && is_supervised(node) &&
                                     was_running_.contains(run_of(m.state, id)) &&
                                     std::ranges::count(m.began_to_stop, id) > 0;
            if (is_replaced && command.roll != RollKind::restart && m.state.commands.size() == 1 &&
                !is_owned(m.state, id))
                check_others(m, node);
        }
        was_running_.clear();
        for (const NodeId id : m.state.by_name) {
            if (m.node(id).state == ChildState::running) was_running_.insert(run_of(m.state, id));
        }
    }

    static void check_others(const Transition& m, const Node& node) {
        bool has_extra = false;
        for (const NodeId id : children_of(m.state, node.parent)) {
            const Node& other = m.node(id);
            has_extra |= m.state.extra_instances.contains(id) && other.was_ready;
            require(other.state != ChildState::starting || !is_supervised(other) || is_owned(m.state, id),
                    "{} is stopped while {} is starting", node.name, other.name);
        }
        require(has_extra, "{} is stopped with no extra instance", node.name);
    }

    void at_rest(const State& state) override {
        for (const NodeId id : state.extra_instances) {
            const NodeId pool = state.nodes[id].parent;
            const bool is_needed = missing_instances(state, pool) > 0 ||
                                   std::ranges::any_of(children_of(state, pool), [&](NodeId each) {
                                       return is_down(state.nodes[each]);
                                   });
            require(is_needed, "the extra instance {} stays for ever", state.nodes[id].name);
        }
    }

    std::set<Run> was_running_;
};

// A reload that succeeds, with no other command in between, leaves nothing running with old settings.
class ReloadsReachEveryInstance : public Invariant {
    void after(const Transition& m) override {
        if (const auto* command = m.event_as<Command>())
            latest_reload_ = m.command<ReloadTree>() != nullptr ? command->request : no_request;
        m.each<Reply>([&](const Reply& reply) {
            if (reply.request != latest_reload_ || reply.outcome != Reply::Outcome::done) return;
            for (const NodeId id : m.state.by_name) {
                require(!is_outdated(m.state, id) || !is_up(m.node(id)) || !is_supervised(m.node(id)) ||
                            is_being_stopped(m.state, id) || m.state.extra_instances.contains(id),
                        "a reload succeeds, and leaves {} outdated", m.node(id).name);
            }
        });
    }

    RequestId latest_reload_ = no_request;
};

class ReloadCommandsTakeTurns : public Invariant {
    void after(const Transition& m) override {
        if (const auto* exited = m.event_as<ReloadCommandExited>()) running_.erase(exited->run);
        m.each<KillReloadCommand>([&](const KillReloadCommand& kill) { running_.erase(kill.run); });
        m.each<RunReloadCommand>([&](const RunReloadCommand& command) {
            require(command.subject.pid != 0 && running_.insert(command.subject.run).second,
                    "the reload_command of {} runs twice, or for no process", command.subject.name);
        });
        for (const Run run : running_)
            require(node_of(m.state, run) != nullptr, "a reload_command outlives its worker");
    }

    std::set<Run> running_;
};

}  // namespace

void add_deploy_invariants(Invariants& all) {
    all.push_back(std::make_unique<MinUptimeIsKept>());
    all.push_back(std::make_unique<SurgesKeepPoolsFull>());
    all.push_back(std::make_unique<ReloadsReachEveryInstance>());
    all.push_back(std::make_unique<ReloadCommandsTakeTurns>());
}

}  // namespace supd::simulator
