#include "supd/engine/query.hpp"

namespace supd::engine {

const Ownership* ownership_of(const State& state, NodeId instance) {
    const auto found = state.owners.by_instance.find(instance);
    return found == state.owners.by_instance.end() ? nullptr : &found->second;
}

NodeId linked_owner_of(const State& state, NodeId instance) {
    const Ownership* ownership = ownership_of(state, instance);
    const bool holds =
        ownership != nullptr && ownership->is_linked && node_of(state, ownership->run) != nullptr;
    return holds ? ownership->run.node : no_node;
}

bool owns(const State& state, NodeId owner, NodeId instance) {
    const Ownership* ownership = ownership_of(state, instance);
    return ownership != nullptr && ownership->run == run_of(state, owner);
}

bool is_linked_instance_of(const State& state, NodeId owner, NodeId instance) {
    return owns(state, owner, instance) && state.owners.by_instance.at(instance).is_linked;
}

std::vector<NodeId> instances_owned_by(const State& state, NodeId owner) {
    std::vector<NodeId> instances;
    const auto found = state.owners.by_owner.find(state.nodes[owner].name);
    if (found == state.owners.by_owner.end()) return instances;
    instances.reserve(found->second.size());
    for (const auto& [order, id] : found->second) instances.push_back(id);
    return instances;
}

bool waits_for_owned_instances(const State& state, NodeId id) {
    return is_down(state.nodes[id]) && state.owners.by_owner.contains(state.nodes[id].name);
}

bool is_leaving_with_owner(const State& state, NodeId instance) {
    const Ownership* ownership = ownership_of(state, instance);
    if (ownership == nullptr || state.nodes[instance].goal != Goal::remove_when_down) return false;
    const Node* owner = node_of(state, ownership->run);
    return owner == nullptr || is_stopping(*owner);
}

}  // namespace supd::engine
