#include "context.hpp"

namespace supd::engine {

Note& Context::note(NodeId id, note::Any what) {
    const Node& n = node(id);
    return std::get<Note>(actions.emplace_back(Note{n.name, n.spec, n.pid, n.cause, std::move(what),
                                                    n.failed_starts, supervisors_above(state, id)}));
}

void Context::set_deadline(NodeId id, Time deadline) {
    Node& n = node(id);
    if (n.deadline == deadline) return;
    state.deadlines.erase({n.deadline, id});
    n.deadline = deadline;
    if (deadline != never) state.deadlines.emplace(deadline, id);
}

void Context::advance_later(NodeId supervisor) {
    if (supervisor != no_node) supervisors_to_advance.push_back(supervisor);
}

}  // namespace supd::engine
