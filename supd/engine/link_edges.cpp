#include "link_edges.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <vector>

#include "supd/engine/query.hpp"

namespace supd::engine::link_edges {
namespace {

using Edges = std::vector<std::pair<std::string, LinkEdge>>;

Edges edges_of(const spec::Child& child) {
    Edges edges;
    if (!child.worker) return edges;
    for (const std::string& partner : child.worker->links) {
        edges.emplace_back(child.name, LinkEdge{partner, true});
        edges.emplace_back(partner, LinkEdge{child.name, true});
    }
    for (const std::string& watched : child.worker->monitors)
        edges.emplace_back(watched, LinkEdge{child.name, false});
    return edges;
}

Edges edges_of_added(const State& state, NodeId id) {
    const Node& node = state.nodes[id];
    return node.spec && node.added_by_user && !is_instance(state, id) ? edges_of(*node.spec) : Edges{};
}

}  // namespace

void rebuild(State& state) {
    std::set<std::tuple<std::string, std::string, bool>> of_file;
    spec::walk(*state.nodes[root_node].spec, [&](const spec::Child& child) {
        for (const auto& [source, edge] : edges_of(child))
            of_file.emplace(source, edge.recipient, edge.is_link);
    });
    state.link_edges.clear();
    for (const auto& [source, recipient, is_link] : of_file)
        state.link_edges.emplace(source, LinkEdge{recipient, is_link});
    for (NodeId id = 0; id < state.nodes.size(); ++id) add(state, id);
}

// An edge that two added workers declare is there twice, so that it outlasts the removal of one.
void add(State& state, NodeId id) {
    for (auto& edge : edges_of_added(state, id)) state.link_edges.insert(std::move(edge));
}

void remove(State& state, NodeId id) {
    for (const auto& [source, edge] : edges_of_added(state, id)) {
        const auto [first, last] = state.link_edges.equal_range(source);
        const auto found = std::find_if(first, last, [&wanted = edge](const auto& each) {
            return each.second.recipient == wanted.recipient && each.second.is_link == wanted.is_link;
        });
        if (found != last) state.link_edges.erase(found);
    }
}

}  // namespace supd::engine::link_edges
