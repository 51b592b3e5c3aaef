#pragma once

#include <list>
#include <vector>

#include "supd/engine/policy.hpp"
#include "supd/engine/query.hpp"

namespace supd::engine {

// What the parts of the engine share while one event is handled: the state, the time, the actions so far,
// and the work that is left. A part never calls one above it (engine.cpp has their order). It lists the
// work here, and the engine does that afterwards, so no supervisor is re-entered while it is deciding.
struct Context {
    State& state;
    Time now;
    std::vector<Action> actions;

    std::vector<NodeId> supervisors_to_advance;
    std::vector<RequestId> commands_to_advance;
    std::vector<std::string> released_owners;  // their last instance has left the tree
    std::list<Event> follow_ups;               // events that the engine had been holding back

    Node& node(NodeId id) { return state.nodes[id]; }
    Supervision& supervision(NodeId id) { return state.supervisions.at(id); }
    const spec::Supervisor& rules(NodeId id) { return *node(id).spec->supervisor; }
    Cause new_cause() { return ++state.last_cause; }

    template <typename Kind>
    void emit(Kind action) {
        actions.emplace_back(std::move(action));
    }
    Note& note(NodeId id, note::Any what);

    void set_deadline(NodeId id, Time deadline);
    void advance_later(NodeId supervisor);
};

}  // namespace supd::engine
