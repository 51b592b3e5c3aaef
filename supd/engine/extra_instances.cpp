#include "extra_instances.hpp"

#include <algorithm>

#include "lifecycle.hpp"
#include "pools.hpp"
#include "supd/base/text.hpp"
#include "tree.hpp"

namespace supd::engine::extra_instances {

// An ID often picks a port, so each roll takes the same one: the first that is free above the pool's own.
Result<NodeId> add(Context& ctx, NodeId model) {
    const NodeId pool = ctx.node(model).parent;
    if (Result<> room = tree::check_room(ctx, pool, spec::size_of(*ctx.rules(pool).children.front())); !room)
        return room.error();
    uint32_t number = wanted_instances(ctx.state, pool) + 1;
    while (find(ctx.state, pools::instance_name(ctx, pool, std::to_string(number))) != no_node) ++number;
    const NodeId id = tree::create_instance(ctx, pool, std::to_string(number));
    ctx.node(id).added_by_user = true;
    ctx.state.extra_instances.insert(id);
    if (auto args = instance_args(ctx.state, model); !args.empty())
        ctx.state.instance_args.emplace(id, std::move(args));
    if (const auto env = ctx.state.instance_env.find(model); env != ctx.state.instance_env.end())
        ctx.state.instance_env.emplace(id, env->second);
    return id;
}

std::vector<NodeId> spare(Context& ctx, NodeId pool, NodeId newest) {
    const std::vector<NodeId> others = pools::rolling_order(ctx, pool);
    const auto not_running = static_cast<uint32_t>(std::ranges::count_if(others, [&](NodeId id) {
        return ctx.node(id).state != ChildState::running && !is_owned(ctx.state, id);
    }));
    const uint32_t missing = missing_instances(ctx.state, pool);
    uint32_t kept = 0;
    std::vector<NodeId> found;
    for (const NodeId id : ctx.supervision(pool).children) {
        const Node& n = ctx.node(id);
        if (!ctx.state.extra_instances.contains(id) || !is_supervised(n)) continue;
        if (n.state != ChildState::finished_instance && kept < not_running + (id == newest ? 0 : missing)) {
            ++kept;
        } else {
            found.push_back(id);
        }
    }
    return found;
}

void remove_spare(Context& ctx, NodeId supervisor) {
    const auto is_own = [&](NodeId id) { return ctx.node(id).parent == supervisor; };
    if (std::ranges::none_of(ctx.state.extra_instances, is_own) || is_being_rolled(ctx.state, supervisor) ||
        is_being_stopped(ctx.state, supervisor)) {
        return;
    }
    for (const NodeId id : spare(ctx, supervisor)) {
        Node& n = ctx.node(id);
        // A command may be waiting for one that is not running yet.
        if (n.state != ChildState::running) continue;
        n.goal = Goal::remove_when_down;
        lifecycle::request_stop(ctx, id, ExitReason::by_user);
    }
}

bool outlasts_scale(const State& state, NodeId id, uint32_t count) {
    const Node& n = state.nodes[id];
    return state.extra_instances.contains(id) && is_being_rolled(state, n.parent) &&
           parse_number<uint32_t>(instance_id(n)) > count;
}

}  // namespace supd::engine::extra_instances
