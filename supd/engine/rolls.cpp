#include "rolls.hpp"

#include <algorithm>

#include "extra_instances.hpp"
#include "pools.hpp"
#include "reload.hpp"
#include "supd/base/text.hpp"
#include "supd/spec/shared_probes.hpp"

namespace supd::engine::rolls {
namespace {

void do_next(PendingCommand& command, std::initializer_list<TaskKind> kinds, const std::string& name) {
    for (auto kind = std::rbegin(kinds); kind != std::rend(kinds); ++kind)
        command.tasks.push_front({*kind, {name}});
}

bool surges(const PendingCommand& command) { return command.roll != RollKind::restart; }

void add_warnings(Context& ctx, PendingCommand& command, NodeId pool) {
    const Node& p = ctx.node(pool);
    if (ctx.supervision(pool).active + (surges(command) ? 1 : 0) >= 2) {
        spec::walk(*p.spec, [&](const spec::Child& child) {
            if (const auto shared = child.worker ? shared_probe_of(child) : std::nullopt)
                command.notices.push_back("warning: " + shared->warning);
        });
    }
    if (const uint32_t missing = missing_instances(ctx.state, pool); missing > 0) {
        command.notices.push_back(
            fmt::format("{} lacks {} of its {}; `supctl start {}` fills it", p.name, missing,
                        count_of(wanted_instances(ctx.state, pool), "instance"), shell_quote(p.name)));
    } else if (command.roll != RollKind::reload && pools::rolling_order(ctx, pool).empty()) {
        command.notices.push_back(fmt::format("{} has no instance to restart", p.name));
    }
}

// `no_node` if it has none yet, or if another command has removed it or made it an ordinary instance.
NodeId extra_of(const State& state, const PendingCommand& command) {
    const NodeId id = find(state, command.extra_instance);
    return state.extra_instances.contains(id) && is_supervised(state.nodes[id]) ? id : no_node;
}

// Another instance that has to be running before this one may stop, or `no_node`.
Result<NodeId> instance_to_start_first(Context& ctx, PendingCommand& command, NodeId instance) {
    // It is no part of the pool's service, and an extra instance would do its job a second time.
    if (is_owned(ctx.state, instance)) return no_node;
    if (!surges(command)) return pools::instance_to_wait_for(ctx, instance, pools::KeepRunning::one);
    const NodeId extra = extra_of(ctx.state, command);
    if (extra == no_node) {
        Result<NodeId> added = extra_instances::add(ctx, instance);
        if (added) command.extra_instance = ctx.node(*added).name;
        return added;
    }
    if (const Node& e = ctx.node(extra); status_of(e) == Status::failed)
        return failure("{} {}", e.name, describe(e.exit));
    return pools::instance_to_wait_for(ctx, instance, pools::KeepRunning::all);
}

}  // namespace

std::vector<NodeId> pools_to_roll(const State& state) {
    std::vector<NodeId> found;
    const auto is_unsettled = [&](NodeId id) {
        return is_outdated(state, id) || state.extra_instances.contains(id);
    };
    walk(state, root_node, [&](NodeId id) {
        if (std::ranges::any_of(children_of(state, id), is_unsettled)) found.push_back(id);
    });
    return found;
}

// The instances are listed only now, as an earlier roll may have left one down.
void begin(Context& ctx, PendingCommand& command, NodeId pool) {
    const Node& p = ctx.node(pool);
    if (!p.spec->is_pool() || !is_up(p)) {
        if (command.roll != RollKind::reload)
            command.errors.push_back(fmt::format("{} is no longer a running pool", p.name));
        return;
    }
    command.rolled_pool = p.name;
    do_next(command, {TaskKind::remove_extras, TaskKind::end_roll}, p.name);
    std::vector<NodeId> order = pools::rolling_order(ctx, pool);
    // A surge would wait for one that is starting, and the old release may never become ready.
    if (surges(command))
        std::stable_partition(order.begin(), order.end(),
                              [&](NodeId id) { return !is_running(ctx.node(id)); });
    for (auto id = order.rbegin(); id != order.rend(); ++id)
        do_next(command, {TaskKind::replace}, ctx.node(*id).name);
    add_warnings(ctx, command, pool);
}

void replace(Context& ctx, PendingCommand& command, NodeId instance) {
    const Node& n = ctx.node(instance);
    const bool outdated = is_outdated(ctx.state, instance);
    if (!is_instance(ctx.state, instance) || ctx.node(n.parent).name != command.rolled_pool) return;
    if (command.roll == RollKind::reload && !outdated && status_of(n) != Status::failed) return;

    const Result<NodeId> other = instance_to_start_first(ctx, command, instance);
    if (!other || *other != no_node) {
        do_next(command, {TaskKind::replace}, n.name);
        if (!other) return command.errors.push_back(other.error().message);
        return do_next(command, {TaskKind::start}, ctx.node(*other).name);
    }
    if (!outdated) return do_next(command, {TaskKind::stop_for_restart, TaskKind::start}, n.name);
    do_next(command, {TaskKind::stop_for_reload, TaskKind::renew, TaskKind::start}, n.name);
}

void renew(Context& ctx, PendingCommand& command, NodeId instance) {
    Node& n = ctx.node(instance);
    n.awaits_reload = false;
    if (!is_outdated(ctx.state, instance)) return;
    // A later reload may have let it start again.
    if (!is_down(n)) return do_next(command, {TaskKind::replace}, n.name);
    reload::renew(ctx, instance);
}

std::vector<NodeId> finish(Context& ctx, PendingCommand& command, NodeId pool) {
    if (!ctx.node(pool).spec->is_pool()) return {};
    const NodeId own = extra_of(ctx.state, command);
    std::vector<NodeId> spare = extra_instances::spare(ctx, pool, own);
    if (std::ranges::count(spare, own) > 0 && command.failed_worker.ends_with(suffix_of(ctx.node(own))))
        command.notices.push_back(command.extra_instance + " was the extra instance, and has been removed");
    return spare;
}

void end(Context& ctx, PendingCommand& command) {
    ctx.advance_later(find(ctx.state, std::exchange(command.rolled_pool, {})));
    command.extra_instance.clear();
    ctx.emit(SpecsChanged{});  // the last instance with an old spec may be gone
    for (const auto& [request, other] : ctx.state.commands) {
        if (other.roll != RollKind::none) ctx.commands_to_advance.push_back(request);
    }
}

void halt_after_failure(PendingCommand& command) {
    if (command.errors.empty() || command.tasks.empty()) return;
    const TaskKind next = command.tasks.front().kind;
    if (next != TaskKind::roll && next != TaskKind::replace) return;
    command.errors.push_back(fmt::format("the rolling {} has halted, and the other instances are untouched",
                                         command.roll == RollKind::reload ? "reload" : "restart"));
    command.tasks.clear();
    if (command.is_rolling())
        do_next(command, {TaskKind::remove_extras, TaskKind::end_roll}, command.rolled_pool);
}

void add_notices(const State& state, PendingCommand& command) {
    if (command.roll == RollKind::none || command.errors.empty()) return;
    for (const NodeId id : state.extra_instances) {
        const Node& extra = state.nodes[id];
        if (!is_supervised(extra) || is_being_rolled(state, extra.parent)) continue;
        command.notices.push_back(
            fmt::format("the extra instance {} stays until all the others are running", extra.name));
    }
    std::vector<std::string> outdated;
    walk(state, root_node, [&](NodeId id) {
        if (is_outdated(state, id)) outdated.push_back(state.nodes[id].name);
    });
    if (outdated.empty()) return;
    command.notices.push_back(
        fmt::format("{} {} the old settings; mend the tree file or change it back, and run `supctl reload "
                    "--rolling`, since any other reload applies the file to all instances at once",
                    list_in_words(outdated), outdated.size() == 1 ? "keeps" : "keep"));
}

}  // namespace supd::engine::rolls
