// The commands that start, stop, restart and reload children.

#include <algorithm>

#include "draft.hpp"
#include "pools.hpp"
#include "supd/base/text.hpp"
#include "tasks.hpp"
#include "tree.hpp"

namespace supd::engine::commands {
namespace {

Result<> check_startable(Context& ctx, const std::vector<NodeId>& targets) {
    for (const NodeId id : targets) {
        const Node& n = ctx.node(id);
        if (n.goal == Goal::remove_when_down) return failure("{} is being removed", n.name);
        NodeId highest_down = id;
        for (NodeId above = n.parent; above != no_node && !is_up(ctx.node(above));
             above = ctx.node(above).parent) {
            highest_down = above;
        }
        const auto starts_it = [&](NodeId other) { return is_within(ctx.state, highest_down, other); };
        if (highest_down == id || std::ranges::any_of(targets, starts_it)) continue;
        const Node& down = ctx.node(highest_down);
        return failure("{0} cannot start while its supervisor {1} {2}; start {1} first", n.name, down.name,
                       status_in_words(down));
    }
    return {};
}

// The supervisors above these targets that were left out of the boot with them, the highest first. Their
// other children were left out too, so starting them starts nothing else.
std::vector<NodeId> supervisors_left_out(Context& ctx, const std::vector<NodeId>& targets) {
    const auto is_left_out = [&](NodeId id) {
        return id != no_node && ctx.node(id).serial == 0 && ctx.node(id).goal == Goal::stopped_by_user;
    };
    std::vector<NodeId> found;
    for (const NodeId target : targets) {
        const auto first = static_cast<ptrdiff_t>(found.size());
        for (NodeId id = target; is_left_out(id) && is_left_out(ctx.node(id).parent);) {
            id = ctx.node(id).parent;
            if (std::ranges::count(found, id) == 0) found.insert(found.begin() + first, id);
        }
    }
    return found;
}

Result<> prepare_rolling_restart(Context& ctx, RollKind kind, Draft& draft) {
    for (const NodeId pool : draft.targets) {
        const Node& p = ctx.node(pool);
        if (!p.spec->is_pool()) {
            return failure(
                "{} is not a pool; leave out --rolling{}", p.name,
                kind == RollKind::surge ? " and --surge, or put it in a pool with instances = 1" : "");
        }
        if (!is_up(p)) return failure("{} is not running; start it first", p.name);
        draft.pending.tasks.push_back({TaskKind::roll, {p.name}});
    }
    draft.pending.roll = kind;
    return {};
}

Error cannot_reload(const Node& n) {
    if (n.spec->is_supervisor_process())
        return failure("{} is a supervisor process; `supctl reload` with no name reloads its tree file",
                       n.name);
    return failure(
        "{} has no {}reload_signal or reload_command; add one to the tree file, or use `supctl restart {}`",
        n.name, n.spec->supervisor ? "running worker with a " : "", shell_quote(n.name));
}

// A supervisor that restarts does not bring these back.
void note_dormant_children(Context& ctx, NodeId top, Draft& draft) {
    walk(ctx.state, top, [&](NodeId id) {
        const Node& n = ctx.node(id);
        if (n.spec->autostart || n.spec->is_scheduled() || !is_up(n) || n.added_by_user ||
            !suffix_of(n).empty())
            return;
        if (std::ranges::count(draft.targets, id) == 0)
            draft.pending.notices.push_back(stays_down_notice(n) + ", as it has autostart = false");
    });
}

// Adds the instances that the running pools at or below the targets lack.
Result<std::set<NodeId>> fill_pools(Context& ctx, const std::vector<NodeId>& targets) {
    std::map<NodeId, uint32_t> missing;
    for (const NodeId target : targets) {
        walk(ctx.state, target, [&](NodeId id) {
            if (ctx.node(id).spec->is_pool() && is_up(ctx.node(id)) && !is_being_stopped(ctx.state, id))
                missing[id] = missing_instances(ctx.state, id);
        });
    }
    size_t nodes = 0;
    for (const auto& [pool, count] : missing) {
        nodes += count * spec::size_of(*ctx.rules(pool).children.front());
        if (Result<> room = tree::check_room(ctx, pool, nodes); !room) return room.error();
    }
    std::set<NodeId> created;
    for (const auto& [pool, count] : missing) {
        for (const NodeId id : pools::create_instances(ctx, pool, count)) {
            Node& n = ctx.node(id);
            n.added_by_user = parse_number<uint32_t>(instance_id(n)) > ctx.rules(pool).instances;
            created.insert(id);
        }
    }
    return created;
}

}  // namespace

Result<> prepare(Context& ctx, const request::Start&, Draft& draft) {
    const std::vector<NodeId> above = supervisors_left_out(ctx, draft.targets);
    std::vector<NodeId> all = above;
    all.insert(all.end(), draft.targets.begin(), draft.targets.end());
    if (Result<> startable = check_startable(ctx, all); !startable) return startable;
    const Result<std::set<NodeId>> created = fill_pools(ctx, draft.targets);
    if (!created) return created.error();
    for (const NodeId id : above) ctx.node(id).goal = Goal::supervised;
    for (const NodeId id : above) tasks::append(ctx, draft.pending, TaskKind::start, {id});
    // Consecutive children with the same kind of task are appended together, so that a pool's start at once.
    std::vector<std::pair<TaskKind, std::vector<NodeId>>> groups;
    const auto add = [&](TaskKind kind, NodeId id) {
        if (groups.empty() || groups.back().first != kind) groups.push_back({kind, {}});
        groups.back().second.push_back(id);
    };
    for (const NodeId target : draft.targets) {
        add(TaskKind::start, target);
        // A supervisor that is up starts nothing by itself, so what is down below it is named here.
        walk(ctx.state, target, [&](NodeId id) {
            const Node& n = ctx.node(id);
            if (id == target || !is_up(ctx.node(n.parent)) || n.spec->is_scheduled()) return;
            if (created->contains(id) || (n.goal == Goal::stopped_by_user && n.spec->autostart)) {
                add(TaskKind::start, id);
            } else if (needs_reviving(n)) {
                if (is_running(ctx.node(n.parent)) || is_out_of_retries(n)) add(TaskKind::revive, id);
            } else if (status_of(n) == Status::failed && std::ranges::count(draft.targets, id) == 0) {
                draft.pending.notices.push_back(stays_down_notice(n) + ", as it is temporary");
            }
        });
        tasks::resume_supervision(ctx, target);
    }
    for (const auto& [kind, ids] : groups) tasks::append(ctx, draft.pending, kind, ids);
    return {};
}

Result<> prepare(Context& ctx, const request::Stop& stop, Draft& draft) {
    draft.pending.force = stop.force;
    tasks::stop_all(ctx, draft.pending, draft.targets, Goal::stopped_by_user);
    return {};
}

Result<> prepare(Context& ctx, const request::Restart& restart, Draft& draft) {
    if (Result<> startable = check_startable(ctx, draft.targets); !startable) return startable;
    if (restart.rolling) return prepare_rolling_restart(ctx, RollKind::restart, draft);
    Task cascade{TaskKind::cascade};
    std::vector<NodeId> alone;
    for (const NodeId id : draft.targets) {
        tasks::resume_supervision(ctx, id);
        const Node& n = ctx.node(id);
        // A supervisor above it is named too, and restarts it. An instance would not even outlive that.
        if (!alone.empty() && is_within(ctx.state, id, alone.back()) && n.spec->autostart) continue;
        if (restart.cascade && !n.spec->is_scheduled() && n.parent != no_node && is_up(ctx.node(n.parent)) &&
            restarts_groups(ctx.rules(n.parent).strategy)) {
            cascade.names.push_back(n.name);
        } else {
            alone.push_back(id);
        }
    }
    for (const NodeId id : alone) note_dormant_children(ctx, id, draft);
    tasks::append(ctx, draft.pending, TaskKind::stop_for_restart, alone);
    draft.pending.tasks.push_back(std::move(cascade));
    tasks::append(ctx, draft.pending, TaskKind::start, alone);
    return {};
}

Result<> prepare(Context& ctx, const request::SurgeRestart&, Draft& draft) {
    if (Result<> startable = check_startable(ctx, draft.targets); !startable) return startable;
    return prepare_rolling_restart(ctx, RollKind::surge, draft);
}

// A supervisor stands for the workers below it that are up and can reload. They go one at a time.
Result<> prepare(Context& ctx, const request::ReloadWorkers&, Draft& draft) {
    std::set<NodeId> listed;
    for (const NodeId target : draft.targets) {
        bool found = false;
        walk(ctx.state, target, [&](NodeId id) {
            const Node& n = ctx.node(id);
            if (!n.spec->can_reload() || (id != target && !is_up(n))) return;
            found = true;
            if (listed.insert(id).second) draft.pending.tasks.push_back({TaskKind::reload_worker, {n.name}});
        });
        if (!found) return cannot_reload(ctx.node(target));
    }
    return {};
}

// A reload that is still stopping children is superseded: only the newest file counts.
Result<> prepare(Context& ctx, const ReloadTree& reload, Draft& draft) {
    State& state = ctx.state;
    // A HUP in the middle of a rolling reload must not stop all the instances that are still to be replaced.
    const auto is_rolling_reload = [](const auto& command) {
        return command.second.roll == RollKind::reload;
    };
    if (reload.rolling || std::ranges::any_of(state.commands, is_rolling_reload))
        draft.pending.roll = RollKind::reload;
    if (state.next_root) {
        PendingCommand earlier = std::move(state.commands.extract(state.reloading).mapped());
        draft.pending.restarts_tree = earlier.restarts_tree;
        draft.pending.replaced = std::move(earlier.replaced);
        draft.pending.later_stops = std::move(earlier.later_stops);
        draft.pending.superseded = std::move(earlier.superseded);
        draft.pending.superseded.push_back(state.reloading);
        std::erase_if(state.waiters,
                      [&](const auto& each) { return each.second.request == state.reloading; });
    }
    for (const std::string& name : reload.replaced) {
        draft.pending.replaced.insert(name);
        if (const NodeId top = find(state, name); top != no_node)
            walk(state, top, [&](NodeId id) { draft.pending.later_stops.erase(ctx.node(id).name); });
    }
    draft.pending.restarts_tree |= reload.restarts;
    if (draft.pending.restarts_tree) draft.pending.roll = RollKind::none;
    state.next_root = reload.root;
    state.reloading = draft.request;
    draft.pending.tasks.push_back({TaskKind::apply_reload});
    return {};
}

}  // namespace supd::engine::commands
