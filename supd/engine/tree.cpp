#include "tree.hpp"

#include <algorithm>

#include "job_times.hpp"
#include "link_edges.hpp"
#include "queues.hpp"
#include "supd/base/bounds.hpp"
#include "waiters.hpp"

namespace supd::engine::tree {
namespace {

auto position_by_name(State& state, const std::string& name) {
    return std::ranges::lower_bound(state.by_name, name, {},
                                    [&](NodeId id) -> const std::string& { return state.nodes[id].name; });
}

void end_ownership(Context& ctx, NodeId id) {
    Owners& owners = ctx.state.owners;
    const auto entry = owners.by_instance.extract(id);
    if (!entry) return;
    const auto of_owner = owners.by_owner.find(entry.mapped().owner);
    of_owner->second.erase(entry.mapped().order);
    if (!of_owner->second.empty()) return;
    ctx.released_owners.push_back(of_owner->first);
    owners.by_owner.erase(of_owner);
}

void end_following(Context& ctx, NodeId id) {
    if (const auto entry = ctx.state.followed.extract(id))
        ctx.emit(FollowedEnded{entry.mapped(), ctx.node(id).exit});
}

void free_subtree(Context& ctx, NodeId id, SavedState saved_state) {
    State& state = ctx.state;
    Node& n = ctx.node(id);
    end_following(ctx, id);
    for (const NodeId child : children_of(state, id)) free_subtree(ctx, child, saved_state);
    if (state.waiters.contains(id)) {
        waiters::wake(ctx, id, WaitFor::ready, fmt::format("{} was removed before it was ready", n.name));
        waiters::wake(ctx, id, WaitFor::down);
    }
    ctx.set_deadline(id, never);
    if (n.spec->worker && (saved_state == SavedState::drop || n.added_by_user)) {
        ctx.emit(Forget{n.name});
        if (state.hooks.after_exits.contains(n.name)) state.hooks.after_exits.at(n.name).is_forgotten = true;
    }
    state.by_name.erase(position_by_name(state, n.name));
    state.supervisions.erase(id);
    state.instance_args.erase(id);
    state.instance_env.erase(id);
    state.extra_instances.erase(id);
    state.watched_since.erase(id);
    end_ownership(ctx, id);
    job_times::forget(ctx, id);
    if (!state.unkillable.by_run.contains(run_of(state, id))) state.free_nodes.push_back(id);
    n = Node{};
}

}  // namespace

Result<> check_room(Context& ctx, NodeId supervisor, size_t more) {
    const Node& n = ctx.node(supervisor);
    if (!is_up(n)) return failure("{0} {1}; start {0} first", n.name, status_in_words(n));
    if (ctx.state.by_name.size() + more > bounds::children) {
        return failure("that would take the tree past its limit of {} children", bounds::children);
    }
    return {};
}

NodeId create_detached(Context& ctx, const spec::ChildPtr& spec, const std::string& suffix) {
    State& state = ctx.state;
    auto id = static_cast<NodeId>(state.nodes.size());
    if (state.free_nodes.empty()) {
        state.nodes.emplace_back();
    } else {
        id = state.free_nodes.back();
        state.free_nodes.pop_back();
    }
    Node& n = ctx.node(id);
    n.spec = spec;
    n.name = spec->name + suffix;
    n.since = ctx.now;
    if (const UnkillableRun* earlier = unkillable_run(state, n.name); earlier && spec->worker)
        n.exit = earlier->exit;
    state.by_name.insert(position_by_name(state, n.name), id);
    if (spec->supervisor) state.supervisions.emplace(id, Supervision{});
    return id;
}

NodeId create(Context& ctx, const spec::ChildPtr& spec, NodeId parent, const std::string& suffix) {
    const NodeId id = create_detached(ctx, spec, suffix);
    if (parent != no_node) attach(ctx, id, parent);
    create_children(ctx, id);
    return id;
}

void create_children(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    if (!n.spec->supervisor || n.spec->is_pool()) return;
    for (const spec::ChildPtr& child : n.spec->supervisor->children)
        create(ctx, child, id, std::string{suffix_of(n)});
}

NodeId create_instance(Context& ctx, NodeId pool, const std::string& id) {
    return create(ctx, ctx.rules(pool).children.front(), pool,
                  fmt::format("{}@{}", suffix_of(ctx.node(pool)), id));
}

void attach(Context& ctx, NodeId id, NodeId parent) {
    Node& n = ctx.node(id);
    Supervision& above = ctx.supervision(parent);
    n.parent = parent;
    n.rank = above.next_rank++;
    above.children.push_back(id);
    if (!is_down(n)) ++above.active;
}

void detach(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    queues::cancel_start(ctx, id, "left its supervisor before it was ready");
    queues::clear_stop(ctx, id);
    queues::clear_exit(ctx, id);
    queues::clear_finished(ctx, id);
    Supervision& above = ctx.supervision(n.parent);
    above.children.erase(above.children.begin() + static_cast<ptrdiff_t>(index_among_siblings(ctx, id)));
    if (!is_down(n)) --above.active;
    ctx.advance_later(n.parent);
    n.parent = no_node;
}

void reorder(Context& ctx, NodeId supervisor, std::vector<NodeId> children) {
    Supervision& s = ctx.supervision(supervisor);
    s.children = std::move(children);
    s.to_stop.clear();
    s.to_start.clear();
    s.next_rank = 0;
    for (const NodeId id : s.children) {
        Node& n = ctx.node(id);
        n.rank = s.next_rank++;
        if (has_pending_stop(n)) s.to_stop.emplace(n.rank, id);
        if (n.pending_start.in_order) s.to_start.emplace(n.rank, id);
    }
}

size_t index_among_siblings(Context& ctx, NodeId id) {
    const std::vector<NodeId>& siblings = ctx.supervision(ctx.node(id).parent).children;
    const auto rank_of = [&](NodeId sibling) { return ctx.node(sibling).rank; };
    return static_cast<size_t>(std::ranges::lower_bound(siblings, rank_of(id), {}, rank_of) -
                               siblings.begin());
}

void remove(Context& ctx, NodeId id, SavedState saved_state) {
    walk(ctx.state, id, [&](NodeId each) { link_edges::remove(ctx.state, each); });
    detach(ctx, id);
    free_subtree(ctx, id, saved_state);
}

void remove_dynamic_children(Context& ctx, NodeId supervisor) {
    Supervision& s = ctx.supervision(supervisor);
    s.scaled_to.reset();
    s.unlisted_jobs = 0;
    const std::vector<NodeId> children = s.children;
    for (auto child = children.rbegin(); child != children.rend(); ++child) {
        if (ctx.node(*child).added_by_user) {
            remove(ctx, *child);
        } else if (ctx.rules(supervisor).is_pool()) {
            remove(ctx, *child, SavedState::keep);  // the pool's next start brings it back under this name
        }
    }
}

void mark_finished(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    if (n.state != ChildState::down || n.pending_start || !is_instance(ctx.state, id)) return;
    n.state = ChildState::finished_instance;
    end_following(ctx, id);
    std::vector<NodeId>& finished = ctx.supervision(n.parent).finished_instances;
    finished.push_back(id);
    // A pool of short jobs must not grow for ever.
    if (finished.size() <= bounds::finished_instances) return;
    if (is_wanted_instance(ctx.state, finished.front()) && !needs_reviving(ctx.node(finished.front())))
        ++ctx.supervision(n.parent).unlisted_jobs;
    remove(ctx, finished.front());
}

}  // namespace supd::engine::tree
