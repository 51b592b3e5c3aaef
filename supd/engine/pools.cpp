#include "pools.hpp"

#include <algorithm>

#include "tree.hpp"

namespace supd::engine::pools {

std::string instance_name(Context& ctx, NodeId pool, std::string_view id) {
    return fmt::format("{}{}@{}", ctx.rules(pool).children.front()->name, suffix_of(ctx.node(pool)), id);
}

std::string next_instance_id(Context& ctx, NodeId pool) {
    for (uint32_t& last = ctx.supervision(pool).last_id;;) {
        std::string id = std::to_string(++last);
        if (find(ctx.state, instance_name(ctx, pool, id)) == no_node) return id;
    }
}

// An ID often picks a port or a shard, so the gaps are filled first.
std::vector<NodeId> create_instances(Context& ctx, NodeId pool, size_t count) {
    Supervision& s = ctx.supervision(pool);
    const uint32_t last_id = std::exchange(s.last_id, 0);
    std::vector<NodeId> created(count);
    for (NodeId& id : created) id = tree::create_instance(ctx, pool, next_instance_id(ctx, pool));
    s.last_id = std::max(s.last_id, last_id);
    return created;
}

std::vector<NodeId> rolling_order(Context& ctx, NodeId pool) {
    std::vector<NodeId> order;
    std::ranges::copy_if(ctx.supervision(pool).children, std::back_inserter(order), [&](NodeId id) {
        return ctx.node(id).goal != Goal::remove_when_down && !has_done_its_job(ctx.node(id)) &&
               !ctx.state.extra_instances.contains(id);
    });
    // One that is down, as after a roll that has halted, comes back before a healthy one is put at
    // risk.
    std::stable_partition(order.begin(), order.end(), [&](NodeId id) { return is_down(ctx.node(id)); });
    return order;
}

NodeId instance_to_wait_for(Context& ctx, NodeId instance, KeepRunning others) {
    if (ctx.node(instance).state != ChildState::running) return no_node;
    NodeId coming_up = no_node;
    for (const NodeId id : ctx.supervision(ctx.node(instance).parent).children) {
        const Node& other = ctx.node(id);
        if (id == instance || !is_supervised(other) || is_owned(ctx.state, id)) continue;
        if (other.state == ChildState::running && others == KeepRunning::one) return no_node;
        if (other.state == ChildState::running) continue;
        const bool comes_back =
            other.state == ChildState::stopping ||
            (other.state == ChildState::exiting && needs_restart(*other.spec, other.exit)) ||
            (other.state == ChildState::stop_announced && always_runs(*other.spec));
        if (other.pending_start || comes_back) coming_up = id;
    }
    return coming_up;
}

}  // namespace supd::engine::pools
