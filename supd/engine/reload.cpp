#include "reload.hpp"

#include <algorithm>
#include <set>

#include "job_times.hpp"
#include "lifecycle.hpp"
#include "link_edges.hpp"
#include "pools.hpp"
#include "queues.hpp"
#include "supd/base/text.hpp"
#include "supd/spec/diff.hpp"
#include "supervisor.hpp"
#include "tree.hpp"

namespace supd::engine::reload {
namespace {

// Says what the new spec means for each node of the running tree. It changes nothing.
class Comparison {
public:
    explicit Comparison(const State& state)
        : state_(state),
          next_(spec::index_tree(*state.next_root)),
          replaced_(state.commands.at(state.reloading).replaced),
          is_rolling_(state.commands.at(state.reloading).roll == RollKind::reload) {}

    // Null if the new file has no child of that name.
    const spec::TreePosition* new_position(NodeId id) const {
        const auto found = next_.find(node(id).spec->name);
        return found == next_.end() ? nullptr : &found->second;
    }

    bool is_replaced(NodeId id) const {
        while (id != root_node && node(id).parent != root_node) id = node(id).parent;
        return replaced_.contains(node(id).name);
    }

    bool keeps_stop_by_hand(NodeId id) const {
        return node(id).goal == Goal::stopped_by_user &&
               (!is_replaced(id) || state_.commands.at(state_.reloading).later_stops.contains(node(id).name));
    }

    // Whether the node is still in the tree afterwards, be it running or not.
    bool survives(NodeId id) const {
        const Node& n = node(id);
        if (id == root_node) return true;
        if (!replaced_.empty() && is_replaced(id)) return false;
        if (n.goal == Goal::remove_when_down && !is_instance(state_, id)) return false;
        const spec::TreePosition* position = new_position(id);
        // The file never had a child that was added by hand. It stays if its supervisor can still hold it.
        if (position == nullptr) {
            return n.added_by_user && !is_instance(state_, id) && survives(n.parent) &&
                   !new_position(n.parent)->child->is_pool();
        }
        if (!spec::same_kind(*n.spec, *position->child) || position->pools != pools_above(id)) return false;
        NodeId instance = id;
        while (instance != no_node && !is_instance(state_, instance)) instance = node(instance).parent;
        if (instance == no_node) return true;
        if (instance != id) return survives(instance);
        // A smaller `instances` removes the highest numbers, and spares those that were spawned by hand.
        const uint32_t number = parse_number<uint32_t>(instance_id(n)).value_or(0);
        return survives(n.parent) && (n.added_by_user || number <= position->parent->supervisor->instances);
    }

    // Whether it gets another supervisor, which may be a new one under the old one's name.
    bool moves(NodeId id) const {
        const spec::TreePosition* position = new_position(id);
        const NodeId parent = node(id).parent;
        return position != nullptr &&
               (position->parent->name != node(parent).spec->name || !survives(parent));
    }

    bool needs_new_process(NodeId id) const {
        const spec::TreePosition* position = new_position(id);
        const Node& n = node(id);
        if (position == nullptr || !n.spec->worker) return false;
        if (position->child->is_scheduled() && !n.spec->is_scheduled()) return true;
        // A process cannot be waited for in another way than it was started for.
        return (!spec::same_process(*n.spec, *position->child) &&
                !spec::finishes_its_run(*n.spec, *position->child)) ||
               (n.state == ChildState::starting && n.spec->worker->ready != position->child->worker->ready);
    }

    // Whether it is an instance that stays as it is for now, and that a roll replaces afterwards.
    bool is_left_to_roll(NodeId id) const {
        if (!is_rolling_ || !is_instance(state_, id) || !is_up(node(id)) || is_being_stopped(state_, id) ||
            !survives(id)) {
            return false;
        }
        bool is_affected = false;
        bool has_own_names = true;  // the new file gives none of them to a child elsewhere
        spec::walk(*node(id).spec, [&](const spec::Child& child) {
            const auto found = next_.find(child.name);
            has_own_names &= found == next_.end() || found->second.pools.starts_with(new_position(id)->pools);
        });
        walk(state_, id, [&](NodeId below) {
            is_affected |= !is_down(node(below)) && !keeps_running(below);
            has_own_names &=
                !node(below).added_by_user || is_instance(state_, below) || new_position(below) == nullptr;
        });
        return is_affected && has_own_names;
    }

    // Adds the highest nodes at or below `id` that must stop. Stopping a supervisor stops all below it.
    void find_children_to_stop(NodeId id, std::vector<NodeId>& found) const {
        if (is_down(node(id)) || is_left_to_roll(id)) return;
        bool stays_up = keeps_running(id);
        // A supervisor that is being removed stays up until `apply`, if a child of it moves out running.
        if (!survives(id)) {
            walk(state_, id, [&](NodeId below) {
                stays_up |= is_up(node(below)) && survives(below) && moves(below) && keeps_running(below);
            });
        }
        if (!stays_up) return found.push_back(id);
        for (const NodeId child : children_of(state_, id)) find_children_to_stop(child, found);
    }

private:
    const Node& node(NodeId id) const { return state_.nodes[id]; }

    std::string pools_above(NodeId id) const {
        const NodeId parent = node(id).parent;
        if (parent == no_node) return {};
        return spec::pools_within(pools_above(parent), *node(parent).spec, *node(id).spec);
    }

    bool is_steady(NodeId id) const { return is_running(node(id)) && !is_being_stopped(state_, id); }

    // A running child can change supervisors, if the nearest existing one above its new position is running
    // too. Otherwise it would be up below a supervisor that is down, or that has yet to reach it in its
    // order.
    bool can_move_running(NodeId id) const {
        if (!is_steady(id)) return false;
        for (const spec::Child* above = new_position(id)->parent; above != nullptr;
             above = next_.at(above->name).parent) {
            const NodeId existing = find(state_, above->name + std::string{suffix_of(node(id))});
            if (existing != no_node && survives(existing)) return is_steady(existing);
        }
        return false;
    }

    bool keeps_running(NodeId id) const {
        return survives(id) && !needs_new_process(id) && (!moves(id) || can_move_running(id));
    }

    const State& state_;
    spec::TreeIndex next_;
    const std::set<std::string>& replaced_;
    bool is_rolling_;
};

// What `apply` does to the existing nodes. It is all decided first, while the tree still has its old shape.
struct Changes {
    std::vector<NodeId> moved;
    std::vector<NodeId> removed;  // children before their supervisor, and the last sibling first
    std::set<NodeId> to_start;
    std::set<NodeId> left_to_roll;
    std::vector<std::string> stopped_names;  // of the removed nodes that were stopped by hand
};

bool should_start(const Comparison& comparison, NodeId id, const Node& n, const spec::Child& next) {
    const bool moves = comparison.moves(id);
    const bool has_changed = comparison.needs_new_process(id);
    // A move takes it out of its old supervisor's queues, so a start that was coming is asked for again.
    const bool start_was_coming = n.pending_start || n.state == ChildState::exit_queued;
    if (start_was_coming && (moves || has_changed)) return true;

    if (!next.autostart || has_done_its_job(n)) return false;
    // It was down with its old supervisor, and the new one wants it running.
    const bool was_stopped =
        status_of(n) == Status::stopped || (n.exit.unkillable && was_requested(n.exit.reason));
    const bool moves_while_down = moves && (was_stopped || (is_down(n) && needs_restart(next, n.exit)));
    return has_changed || moves_while_down || !n.spec->autostart;
}

void find_changes(const State& state, const Comparison& comparison, NodeId parent, Changes& changes) {
    const std::vector<NodeId>& children = children_of(state, parent);
    for (auto child = children.rbegin(); child != children.rend(); ++child) {
        const NodeId id = *child;
        if (comparison.is_left_to_roll(id)) {
            changes.left_to_roll.insert(id);
            continue;
        }
        find_changes(state, comparison, id, changes);
        if (!comparison.survives(id)) {
            changes.removed.push_back(id);
            if (comparison.keeps_stop_by_hand(id)) changes.stopped_names.push_back(state.nodes[id].name);
        } else if (const spec::TreePosition* position = comparison.new_position(id)) {
            if (comparison.moves(id)) changes.moved.push_back(id);
            if (should_start(comparison, id, state.nodes[id], *position->child)) changes.to_start.insert(id);
        }
    }
}

void remove_node(Context& ctx, NodeId id) {
    // Only a supervisor whose running children have just moved out is not down yet.
    if (!is_down(ctx.node(id))) {
        lifecycle::begin_exit(ctx, id, {.reason = ExitReason::by_reload});
        supervisor::record_exit(ctx, id);
    }
    tree::remove(ctx, id);
}

// Adds the instances that a larger `instances` calls for, or all of them if the template is another one.
void grow_pool(Context& ctx, NodeId pool, const spec::Child& before, std::set<NodeId>& to_start) {
    const spec::Supervisor& rules = ctx.rules(pool);
    const spec::Child& pattern = *rules.children.front();
    const bool same_template = before.is_pool() &&
                               before.supervisor->children.front()->name == pattern.name &&
                               spec::same_kind(*before.supervisor->children.front(), pattern);
    if (!same_template || before.supervisor->instances != rules.instances)
        ctx.supervision(pool).scaled_to.reset();
    if (!same_template) ctx.supervision(pool).unlisted_jobs = 0;
    uint32_t& last_id = ctx.supervision(pool).last_id;
    for (uint32_t number = same_template ? before.supervisor->instances + 1 : 1; number <= rules.instances;
         ++number) {
        NodeId id = find(ctx.state, fmt::format("{}{}@{}", pattern.name, suffix_of(ctx.node(pool)), number));
        if (id == no_node) id = tree::create_instance(ctx, pool, std::to_string(number));
        // An owned instance that has this number stays its owner's, so the pool gets one with another.
        const bool is_taken = is_owned(ctx.state, id);
        if (is_taken) {
            last_id = std::max(last_id, rules.instances);
            id = tree::create_instance(ctx, pool, pools::next_instance_id(ctx, pool));
        }
        ctx.node(id).added_by_user = is_taken;
        ctx.state.extra_instances.erase(id);
        to_start.insert(id);
    }
}

// A schedule that has not changed keeps its next time.
void change_schedule(Context& ctx, NodeId id, const spec::Child& before) {
    const spec::Child& now = *ctx.node(id).spec;
    if (before.worker->schedule != now.worker->schedule) job_times::drop_next_time(ctx, id);
    if (before.is_scheduled() || !now.is_scheduled()) return;
    queues::cancel_start(ctx, id, "was not started, as it now has a schedule");
    queues::clear_exit(ctx, id);
}

// Other patterns count from now on: a file that has changed earlier is no reason for a new process.
void change_watch(Context& ctx, NodeId id, const spec::Child& before) {
    const Node& n = ctx.node(id);
    if (n.spec->worker->watch == before.worker->watch) return;
    ctx.state.watched_since.erase(id);
    if (!n.spec->worker->watch.empty() && n.serial != 0) ctx.state.watched_since[id] = ctx.now;
}

// Gives a node its new spec, and builds what is below it from the surviving nodes and from new ones.
void set_spec(Context& ctx, NodeId id, const spec::ChildPtr& spec, Changes& changes) {
    if (changes.left_to_roll.contains(id)) return;
    Node& n = ctx.node(id);
    const spec::ChildPtr before = std::exchange(n.spec, spec);
    if (spec->worker) {
        if (before != spec && !spec::same_process(*before, *spec)) n.failed_starts = 0;
        change_watch(ctx, id, *before);
        return change_schedule(ctx, id, *before);
    }
    const Supervision& s = ctx.supervision(id);
    if (spec->is_pool()) {
        for (const NodeId instance : s.children)
            set_spec(ctx, instance, spec->supervisor->children.front(), changes);
        if (is_up(n)) grow_pool(ctx, id, *before, changes.to_start);
        return;
    }
    const std::string suffix{suffix_of(n)};
    std::vector<NodeId> order;
    for (const spec::ChildPtr& child_spec : spec->supervisor->children) {
        NodeId child = find(ctx.state, child_spec->name + suffix);
        if (child == no_node) {
            child = tree::create_detached(ctx, child_spec, suffix);
            if (begins_stopped(ctx.node(child))) ctx.node(child).goal = Goal::stopped_by_user;
            if (child_spec->autostart) changes.to_start.insert(child);
        }
        ctx.node(child).added_by_user = false;  // the file has it now
        set_spec(ctx, child, child_spec, changes);
        if (ctx.node(child).parent == no_node) tree::attach(ctx, child, id);
        order.push_back(child);
    }
    std::ranges::copy_if(s.children, std::back_inserter(order),
                         [&](NodeId child) { return ctx.node(child).added_by_user; });
    tree::reorder(ctx, id, std::move(order));

    // A new supervisor is running from the moment that running children move into it.
    if (is_down(n) && s.active > 0) {
        lifecycle::enter(ctx, id, ChildState::running);
        n.was_ready = true;
        n.serial = ++ctx.state.last_serial;
    }
    ctx.advance_later(id);
}

// Lets the children that were stopped for the reload run again, and gives all that are to start.
std::vector<NodeId> release_children(Context& ctx, const std::set<NodeId>& to_start) {
    std::vector<NodeId> starts;
    std::vector<NodeId> released;
    walk(ctx.state, root_node, [&](NodeId id) {
        Node& n = ctx.node(id);
        const bool was_stopped = std::exchange(n.awaits_reload, false);
        // A child of a supervisor that is down starts with that supervisor.
        const bool can_start = n.parent != no_node && is_up(ctx.node(n.parent)) && is_supervised(n);
        job_times::update(ctx, id);
        if (can_start && !n.spec->is_scheduled() && (was_stopped || to_start.contains(id)))
            starts.push_back(id);
        if (was_stopped) released.push_back(id);
    });
    for (const NodeId id : released) lifecycle::start_if_due(ctx, id);
    return starts;
}

}  // namespace

std::vector<NodeId> children_to_stop(Context& ctx) {
    const Comparison comparison{ctx.state};
    std::vector<NodeId> found;
    for (const NodeId child : children_of(ctx.state, root_node))
        comparison.find_children_to_stop(child, found);
    return found;
}

std::vector<NodeId> apply(Context& ctx) {
    State& state = ctx.state;
    Changes changes;
    find_changes(state, Comparison{state}, root_node, changes);

    for (const NodeId id : changes.moved) tree::detach(ctx, id);
    for (const NodeId id : changes.removed) remove_node(ctx, id);
    set_spec(ctx, root_node, std::exchange(state.next_root, nullptr), changes);
    // A stop by hand goes with the name, even if the file now has another kind of child by it.
    for (const std::string& name : changes.stopped_names) {
        const NodeId id = find(state, name);
        if (id != no_node && is_down(ctx.node(id))) ctx.node(id).goal = Goal::stopped_by_user;
    }
    std::vector<NodeId> starts = release_children(ctx, changes.to_start);

    link_edges::rebuild(state);
    ctx.emit(SpecsChanged{});
    walk(state, root_node, [&](NodeId id) {
        const Node& n = ctx.node(id);
        if (n.spec->worker && (n.state == ChildState::running || state.min_uptimes.contains(id)))
            ctx.emit(StartChecks{subject_of(state, id)});
    });
    return starts;
}

void replace_tree(Context& ctx) {
    State& state = ctx.state;
    while (!children_of(state, root_node).empty()) tree::remove(ctx, children_of(state, root_node).back());
    state.asked_for_at_boot.clear();
    Node& root = ctx.node(root_node);
    root.spec = std::exchange(state.next_root, nullptr);
    root.goal = Goal::supervised;
    root.awaits_reload = false;
    tree::create_children(ctx, root_node);
    for (const NodeId id : left_out_by(state, {})) ctx.node(id).goal = Goal::stopped_by_user;
    link_edges::rebuild(state);
    ctx.emit(SpecsChanged{});
}

void renew(Context& ctx, NodeId instance) {
    const State& state = ctx.state;
    std::vector<Node> before;
    walk(state, instance, [&](NodeId id) { before.push_back(ctx.node(id)); });
    while (!children_of(state, instance).empty())
        tree::remove(ctx, children_of(state, instance).back(), tree::SavedState::keep);
    Node& n = ctx.node(instance);
    n.spec = ctx.rules(n.parent).children.front();
    if (n.spec->worker) change_watch(ctx, instance, *before.front().spec);
    tree::create_children(ctx, instance);
    for (const Node& old : before) {
        const NodeId id = find(state, old.name);
        if (id == no_node && old.spec->worker) ctx.emit(Forget{old.name});
        if (id != no_node && old.goal == Goal::stopped_by_user) ctx.node(id).goal = old.goal;
    }
}

void abandon(Context& ctx) {
    ctx.state.next_root = nullptr;
    for (Node& n : ctx.state.nodes) n.awaits_reload = false;
}

}  // namespace supd::engine::reload
