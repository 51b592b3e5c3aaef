#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "supd/engine/query.hpp"

namespace supd::simulator {

using namespace engine;

// One event, and what came of it.
struct Transition {
    const State& state;  // after it
    Time now;
    const Event& event;
    const std::vector<Action>& actions;
    std::vector<NodeId> began_to_start;
    std::vector<NodeId> began_to_stop;
    bool reloaded = false;
    std::set<std::string> replaced;  // the names of the nodes that this reload was to keep nothing of

    const Node& node(NodeId id) const { return state.nodes[id]; }

    // What becomes of a timeout that ended at `due`, if this event tells of a delay of supd's own.
    Time delayed(Time due, std::optional<Run> run = {}) const {
        if (const auto* all = event_as<Delayed>()) return after(due, all->time);
        const auto* one = event_as<RunDelayed>();
        return one != nullptr && one->run == run ? std::max(due, after(now, one->time)) : due;
    }

    // The body of the command that this event is, if it is one of that kind.
    template <typename Body>
    const Body* command() const {
        const auto* given = std::get_if<Command>(&event);
        return given != nullptr ? std::get_if<Body>(&given->body) : nullptr;
    }

    template <typename Kind>
    const Kind* event_as() const {
        return std::get_if<Kind>(&event);
    }

    template <typename Kind>
    bool has() const {
        return std::ranges::any_of(actions,
                                   [](const Action& action) { return std::holds_alternative<Kind>(action); });
    }

    template <typename Kind, typename Visit>
    void each(const Visit& visit) const {
        for (const Action& action : actions) {
            if (const auto* found = std::get_if<Kind>(&action)) visit(*found);
        }
    }
};

// Each keeps its own account of what has happened, and throws Violation when the engine departs from it.
class Invariant {
public:
    virtual ~Invariant() = default;
    virtual void after(const Transition& transition) = 0;

    // Nothing fails any longer, and nothing is left to happen.
    virtual void at_rest(const State&) {}
};

struct Violation : std::runtime_error {
    using std::runtime_error::runtime_error;
};

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> complaint, Args&&... args) {
    if (!holds) throw Violation{fmt::format(complaint, std::forward<Args>(args)...)};
}

using Invariants = std::vector<std::unique_ptr<Invariant>>;
void add_process_invariants(Invariants& all);
void add_worker_invariants(Invariants& all);
void add_retry_invariants(Invariants& all);
void add_job_invariants(Invariants& all);
void add_watch_invariants(Invariants& all);
void add_hook_invariants(Invariants& all);
void add_shutdown_invariants(Invariants& all);
void add_strategy_invariants(Invariants& all);
void add_command_invariants(Invariants& all);
void add_deploy_invariants(Invariants& all);
void add_owner_invariants(Invariants& all);

}  // namespace supd::simulator
