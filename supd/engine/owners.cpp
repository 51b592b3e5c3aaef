#include "owners.hpp"

#include <algorithm>

#include "lifecycle.hpp"
#include "queues.hpp"
#include "tree.hpp"
#include "waiters.hpp"

namespace supd::engine::owners {
namespace {

// The commands that wait for this worker to be down, or for a supervisor above it.
std::set<RequestId> commands_that_stop(const State& state, NodeId worker) {
    std::set<RequestId> requests;
    for (NodeId id = worker; id != no_node; id = state.nodes[id].parent) {
        const auto [first, last] = state.waiters.equal_range(id);
        for (auto waiter = first; waiter != last; ++waiter) {
            if (waiter->second.condition == WaitFor::down) requests.insert(waiter->second.request);
        }
    }
    return requests;
}

void stop_with_owner(Context& ctx, NodeId instance, const Node& owner) {
    Node& n = ctx.node(instance);
    const bool was_up = is_up(n);
    if (was_up) n.cause = owner.cause;
    lifecycle::request_stop(ctx, instance, ExitReason::with_owner);
    if (was_up) n.exit.detail = owner.name;
}

}  // namespace

void add(Context& ctx, NodeId instance, NodeId owner, Cause order) {
    const std::string& name = ctx.node(owner).name;
    ctx.state.owners.by_instance.emplace(instance, Ownership{run_of(ctx.state, owner), name, order});
    ctx.state.owners.by_owner[name].emplace(order, instance);
}

void give_up(Context& ctx, NodeId instance) {
    ctx.node(instance).goal = Goal::remove_when_down;
    queues::cancel_start(ctx, instance, "was stopped with its owner before it was ready");
    queues::clear_exit(ctx, instance);
}

void run_ended(Context& ctx, NodeId id) {
    const std::vector<NodeId> instances = instances_owned_by(ctx.state, id);
    if (instances.empty() || !owns(ctx.state, id, instances.front())) return;
    const std::set<RequestId> requests = commands_that_stop(ctx.state, id);
    const bool by_force = std::ranges::any_of(
        requests, [&](RequestId request) { return ctx.state.commands.at(request).force; });
    // Oldest first, for the reason given in lifecycle::stop_children.
    for (const NodeId instance : instances) {
        give_up(ctx, instance);
        if (is_down(ctx.node(instance))) {
            tree::remove(ctx, instance);
            continue;
        }
        for (const RequestId request : requests) waiters::add(ctx, request, instance, WaitFor::down);
        if (by_force) {
            if (is_up(ctx.node(instance))) ctx.node(instance).cause = ctx.node(id).cause;
            lifecycle::kill(ctx, instance, note::KillReason::force);
        }
        stop_with_owner(ctx, instance, ctx.node(id));
    }
}

void instance_ended(Context& ctx, NodeId id) {
    const Ownership* ownership = ownership_of(ctx.state, id);
    const Node* owner = ownership != nullptr ? node_of(ctx.state, ownership->run) : nullptr;
    Node& n = ctx.node(id);
    if (owner == nullptr || owner->state != ChildState::exiting || !is_supervised(n)) return;
    n.goal = Goal::remove_when_down;
    waiters::report_failed_start(ctx, id);
    queues::cancel_start(ctx, id, describe(n.exit));
}

}  // namespace supd::engine::owners
