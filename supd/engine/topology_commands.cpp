// The commands that add, remove and link children.

#include <algorithm>

#include "draft.hpp"
#include "extra_instances.hpp"
#include "job_times.hpp"
#include "link_edges.hpp"
#include "links.hpp"
#include "owners.hpp"
#include "pools.hpp"
#include "supd/base/text.hpp"
#include "tasks.hpp"
#include "tree.hpp"

namespace supd::engine::commands {
namespace {

bool is_linkable(const Node& node) { return node.spec->worker && !node.spec->is_supervisor_process(); }

Error not_linkable(const std::string& name) {
    return failure("{} is a supervisor, and links join workers; a monitor can watch it", name);
}

Result<> check_links_and_monitors(Context& ctx, const spec::Worker& worker, NodeId supervisor) {
    for (const auto* names : {&worker.links, &worker.monitors}) {
        for (const std::string& name : *names) {
            const NodeRange named = resolve_name(ctx.state, supervisor, name);
            if (named.empty()) return no_such_child(ctx.state, name);
            if (names == &worker.links && !is_linkable(ctx.node(named.front()))) return not_linkable(name);
        }
    }
    return {};
}

Result<> check_owner(const Node& owner) {
    if (!is_linkable(owner))
        return failure("{} is a supervisor, and only a worker can own an instance; name a worker",
                       owner.name);
    if (is_up(owner) && owner.state != ChildState::stop_announced) return {};
    return failure("{} {}, so it cannot own an instance; an owner must be starting or running", owner.name,
                   status_in_words(owner));
}

// A new child that fails to start leaves nothing behind.
void start_or_discard(PendingCommand& pending, const std::vector<std::string>& names) {
    pending.tasks.push_back({TaskKind::start, names});
    pending.tasks.push_back({TaskKind::discard, names});
}

Result<> prepare_link(Context& ctx, const std::vector<NodeId>& targets, bool linked) {
    if (targets.size() != 2) return failure("a link joins two different workers");
    const auto can_link = [&](NodeId id) { return is_linkable(ctx.node(id)) && is_up(ctx.node(id)); };
    // The link to an owner also holds for a supervisor, and between two runs of the instance.
    const bool is_to_owner = links::set_owner_link(ctx, targets[0], targets[1], linked);
    if (is_to_owner && !std::ranges::all_of(targets, can_link)) return {};
    for (const NodeId id : targets) {
        const Node& n = ctx.node(id);
        if (!is_linkable(n)) return not_linkable(n.name);
        if (!is_up(n) && linked)
            return failure("{} {}; a link needs both to run", n.name, status_in_words(n));
        if (!is_up(n)) return {};
    }
    links::set_user_link(ctx, targets[0], targets[1], linked);
    return {};
}

}  // namespace

Result<> prepare(Context& ctx, const request::Spawn& spawn, Draft& draft) {
    const NodeId pool = draft.target();
    if (!ctx.node(pool).spec->is_pool()) {
        return failure("{} is not a pool (simple_one_for_one); `supctl add` gives other supervisors a child",
                       ctx.node(pool).name);
    }
    if (Result<> room = tree::check_room(ctx, pool, spec::size_of(*ctx.rules(pool).children.front())); !room)
        return room;
    const NodeId owner = spawn.owner.empty() ? no_node : find(ctx.state, spawn.owner);
    if (owner != no_node) {
        if (Result<> able = check_owner(ctx.node(owner)); !able) return able;
    }
    if (!spawn.id.empty()) {
        if (const auto problem = spec::name_problem(spawn.id)) {
            return failure(R"("{}" cannot be an instance's ID: {})", printable(spawn.id), *problem);
        }
        const NodeId same = find(ctx.state, pools::instance_name(ctx, pool, spawn.id));
        if (same != no_node && ctx.node(same).state != ChildState::finished_instance) {
            return failure("{} exists already; choose another --name, or stop it first", ctx.node(same).name);
        }
        if (same != no_node) tree::remove(ctx, same);
    }
    const NodeId id =
        tree::create_instance(ctx, pool, spawn.id.empty() ? pools::next_instance_id(ctx, pool) : spawn.id);
    ctx.node(id).added_by_user = true;
    if (!spawn.args.empty()) ctx.state.instance_args.emplace(id, spawn.args);
    if (!spawn.env.empty()) ctx.state.instance_env.emplace(id, spawn.env);
    if (spawn.follow) ctx.state.followed.emplace(id, draft.request);
    if (owner != no_node) owners::add(ctx, id, owner, draft.pending.cause);
    draft.spawned_name = ctx.node(id).name;
    start_or_discard(draft.pending, {draft.spawned_name});
    return {};
}

Result<> prepare(Context& ctx, const request::Scale& scale, Draft& draft) {
    const NodeId pool = draft.target();
    if (!ctx.node(pool).spec->is_pool())
        return failure("{} is not a pool (simple_one_for_one)", ctx.node(pool).name);
    Supervision& s = ctx.supervision(pool);
    std::vector<NodeId> live;
    std::ranges::copy_if(s.children, std::back_inserter(live), [&](NodeId id) {
        return ctx.node(id).state != ChildState::finished_instance &&
               ctx.node(id).goal != Goal::remove_when_down && !is_owned(ctx.state, id) &&
               !extra_instances::outlasts_scale(ctx.state, id, scale.count);
    });
    const size_t missing = scale.count - std::min<size_t>(scale.count, live.size());
    if (Result<> room =
            tree::check_room(ctx, pool, missing * spec::size_of(*ctx.rules(pool).children.front()));
        !room)
        return room;
    for (const NodeId id : live) ctx.state.extra_instances.erase(id);
    s.scaled_to = scale.count;
    s.unlisted_jobs = 0;
    while (!s.finished_instances.empty()) tree::remove(ctx, s.finished_instances.back());
    if (missing == 0) {
        tasks::stop_all(ctx, draft.pending, {live.begin() + scale.count, live.end()}, Goal::remove_when_down);
        return {};
    }
    std::vector<std::string> names;
    for (const NodeId id : pools::create_instances(ctx, pool, missing)) {
        ctx.node(id).added_by_user = true;
        names.push_back(ctx.node(id).name);
    }
    start_or_discard(draft.pending, names);
    return {};
}

Result<> prepare(Context& ctx, const AddChild& add, Draft& draft) {
    const NodeId supervisor = draft.target();
    const Node& parent = ctx.node(supervisor);
    const spec::Child& child = *add.child;
    if (!parent.spec->supervisor)
        return failure("{} is a worker; name a supervisor, such as root", parent.name);
    if (parent.spec->is_pool())
        return failure("{} is a pool; `supctl spawn` gives it an instance", parent.name);
    if (Result<> room = tree::check_room(ctx, supervisor, 1); !room) return room;
    bool taken = !resolve_name(ctx.state, supervisor, child.name).empty();
    spec::walk(*ctx.node(root_node).spec,
               [&](const spec::Child& other) { taken |= other.name == child.name; });
    if (taken) return failure("the tree has a child named {} already; choose another name", child.name);
    if (child.significant && ctx.rules(supervisor).auto_shutdown == spec::AutoShutdown::never) {
        return failure("{} has no auto_shutdown, so its children cannot be significant", parent.name);
    }
    if (Result<> known = check_links_and_monitors(ctx, *child.worker, supervisor); !known) return known;
    const NodeId id = tree::create(ctx, add.child, supervisor, std::string{suffix_of(parent)});
    ctx.node(id).added_by_user = true;
    if (begins_stopped(ctx.node(id))) ctx.node(id).goal = Goal::stopped_by_user;
    link_edges::add(ctx.state, id);
    job_times::update(ctx, id);
    if (child.autostart && is_supervised(ctx.node(id))) start_or_discard(draft.pending, {ctx.node(id).name});
    return {};
}

Result<> prepare(Context& ctx, const request::Remove&, Draft& draft) {
    const Node& n = ctx.node(draft.target());
    if (!n.added_by_user && !is_instance(ctx.state, draft.target())) {
        return failure("{} comes from the tree file; stop it, or take it out of the file and reload", n.name);
    }
    tasks::stop_all(ctx, draft.pending, draft.targets, Goal::remove_when_down);
    return {};
}

Result<> prepare(Context& ctx, const request::Link&, Draft& draft) {
    return prepare_link(ctx, draft.targets, true);
}

Result<> prepare(Context& ctx, const request::Unlink&, Draft& draft) {
    return prepare_link(ctx, draft.targets, false);
}

}  // namespace supd::engine::commands
