#include <algorithm>
#include <set>

#include "supd/base/text.hpp"
#include "supd/spec/diff.hpp"
#include "turn.hpp"

namespace supd::engine {

// Fits the live tree to a new spec. First whatever cannot run on is stopped, in the usual order and under
// its old spec. Then the tree changes shape within one event, and last what is new or changed starts.
class Reload {
public:
    Reload(Turn& turn, const spec::Child& next_root)
        : turn_(turn), state_(turn.state_), next_(spec::index_tree(next_root)) {}

    // The children that must be down before `apply`, in start order.
    std::vector<NodeId> in_the_way() {
        std::vector<NodeId> found;
        for (const NodeId child : children_of(state_, root_node)) gather(child, found);
        return found;
    }

    // Gives the children that are now to be started, in start order.
    std::vector<NodeId> apply(const spec::ChildPtr& next_root) {
        sort_out(root_node);
        for (const NodeId id : movers_) turn_.detach(id);
        for (const NodeId id : leavers_) remove(id);
        adopt(root_node, next_root);
        // A stop by hand goes with the name, even if the file now has another kind of child by it.
        for (const std::string& name : held_leavers_) {
            const NodeId id = find(state_, name);
            if (id != no_node && node(id).phase == Phase::down) node(id).held = true;
        }
        std::vector<NodeId> starts;
        std::vector<NodeId> released;
        walk(state_, root_node, [&](NodeId id) {
            Node& n = node(id);
            const bool was_retired = n.retired;
            n.retired = false;
            const bool can_start = n.parent != no_node && is_up(node(n.parent)) && !n.held;
            if (can_start && (was_retired || wanted_.contains(id))) starts.push_back(id);
            if (was_retired) released.push_back(id);
        });
        for (const NodeId id : released) turn_.start_when_due(id);
        return starts;
    }

private:
    Node& node(NodeId id) { return state_.nodes[id]; }

    const spec::TreePosition* new_position(NodeId id) {
        const auto found = next_.find(node(id).spec->name);
        return found == next_.end() ? nullptr : &found->second;
    }

    std::string pools_above(NodeId id) {
        const NodeId parent = node(id).parent;
        if (parent == no_node) return {};
        return spec::pools_within(pools_above(parent), *node(parent).spec, *node(id).spec);
    }

    bool survives(NodeId id) {
        const Node& n = node(id);
        if (id == root_node) return true;
        const spec::TreePosition* position = new_position(id);
        if (n.doomed && !is_instance(state_, id)) return false;
        if (position == nullptr) {
            return n.added && !is_instance(state_, id) && survives(n.parent) &&
                   !new_position(n.parent)->child->is_pool();
        }
        if (!spec::same_kind(*n.spec, *position->child) || position->pools != pools_above(id)) return false;
        NodeId instance = id;
        while (instance != no_node && !is_instance(state_, instance)) instance = node(instance).parent;
        if (instance == no_node) return true;
        if (instance != id) return survives(instance);
        const uint32_t number = parse_number<uint32_t>(instance_id(n)).value_or(0);
        return survives(n.parent) && (n.added || number <= position->parent->supervisor->instances);
    }

    bool moves(NodeId id) {
        const spec::TreePosition* position = new_position(id);
        const NodeId parent = node(id).parent;
        return position != nullptr &&
               (position->parent->name != node(parent).spec->name || !survives(parent));
    }

    bool is_settled(NodeId id) { return node(id).phase == Phase::running && !is_being_stopped(state_, id); }

    // A running child can change supervisors, if the nearest one above its new place is running too.
    bool can_move_running(NodeId id) {
        if (!is_settled(id)) return false;
        for (const spec::Child* above = new_position(id)->parent;; above = next_.at(above->name).parent) {
            const NodeId host = find(state_, above->name + std::string{suffix_of(node(id))});
            if (host != no_node && survives(host)) return is_settled(host);
            if (next_.at(above->name).parent == nullptr) return false;
        }
    }

    bool has_changed(NodeId id) {
        const spec::TreePosition* position = new_position(id);
        const Node& n = node(id);
        if (position == nullptr || !n.spec->worker) return false;
        // A process cannot be waited for in another way than it was started for.
        return !spec::same_process(*n.spec, *position->child) ||
               (n.phase == Phase::starting && n.spec->worker->ready != position->child->worker->ready);
    }

    bool runs_on(NodeId id) {
        return survives(id) && !has_changed(id) && (!moves(id) || can_move_running(id));
    }

    void gather(NodeId id, std::vector<NodeId>& found) {
        if (node(id).phase == Phase::down) return;
        bool has_to_stay = runs_on(id);
        // A supervisor that goes stays until the graft if a child of it moves out alive.
        if (!survives(id)) {
            walk(state_, id, [&](NodeId below) {
                has_to_stay |= is_up(node(below)) && survives(below) && moves(below) && runs_on(below);
            });
        }
        if (!has_to_stay) return found.push_back(id);
        for (const NodeId child : children_of(state_, id)) gather(child, found);
    }

    // Children first, and last first, so that each can be taken out without moving the others.
    void sort_out(NodeId parent) {
        const std::vector<NodeId>& children = children_of(state_, parent);
        for (auto child = children.rbegin(); child != children.rend(); ++child) {
            const NodeId id = *child;
            const Node& n = node(id);
            sort_out(id);
            if (!survives(id)) {
                leavers_.push_back(id);
                continue;
            }
            const spec::TreePosition* position = new_position(id);
            if (position == nullptr) continue;
            const bool waits = n.due != StartReason::none || n.death_waits;
            const bool is_idle =
                moves(id) && (status_of(n) == Status::stopped ||
                              (n.phase == Phase::down && needs_restart(*position->child, n.end)));
            const bool is_work_done = n.shelved && n.was_ready;
            if (moves(id)) movers_.push_back(id);
            if (waits && (moves(id) || has_changed(id))) wanted_.insert(id);
            if (position->child->autostart && !is_work_done &&
                (has_changed(id) || is_idle || !n.spec->autostart)) {
                wanted_.insert(id);
            }
        }
    }

    // Only a supervisor whose running children have just moved out is not down yet.
    void remove(NodeId id) {
        if (node(id).phase != Phase::down) {
            turn_.begin_stopping(id, ExitReason::by_reload);
            turn_.announce_end(id);
        }
        if (node(id).held && !node(id).doomed) held_leavers_.push_back(node(id).name);
        turn_.erase(id);
    }

    void adopt(NodeId id, const spec::ChildPtr& spec) {
        const spec::ChildPtr before = std::exchange(node(id).spec, spec);
        if (!spec->supervisor) return;
        Supervision& s = turn_.supervision(id);
        if (spec->is_pool()) {
            for (const NodeId instance : s.children) adopt(instance, spec->supervisor->children.front());
            if (is_up(node(id))) grow_pool(id, *before);
            return;
        }
        const std::string suffix{suffix_of(node(id))};
        std::vector<NodeId> order;
        for (const spec::ChildPtr& child_spec : spec->supervisor->children) {
            NodeId child = find(state_, child_spec->name + suffix);
            if (child == no_node) {
                child = turn_.create_bare(child_spec, suffix);
                if (child_spec->autostart) wanted_.insert(child);
            }
            node(child).added = false;
            adopt(child, child_spec);
            if (node(child).parent == no_node) turn_.attach(child, id);
            order.push_back(child);
        }
        std::ranges::copy_if(s.children, std::back_inserter(order),
                             [&](NodeId child) { return node(child).added; });
        reorder(s, std::move(order));
        if (node(id).phase == Phase::down && s.active > 0) take_over(id);
        turn_.attend(id);
    }

    // A new supervisor is running from the moment that running children move into it.
    void take_over(NodeId id) {
        turn_.enter(id, Phase::running);
        node(id).was_ready = true;
        node(id).serial = ++state_.last_serial;
    }

    void grow_pool(NodeId pool, const spec::Child& before) {
        const spec::Supervisor& rules = turn_.rules(pool);
        const spec::Child& kind = *rules.children.front();
        const bool same_template = before.is_pool() &&
                                   before.supervisor->children.front()->name == kind.name &&
                                   spec::same_kind(*before.supervisor->children.front(), kind);
        for (uint32_t number = same_template ? before.supervisor->instances + 1 : 1;
             number <= rules.instances; ++number) {
            NodeId id = find(state_, fmt::format("{}{}@{}", kind.name, suffix_of(node(pool)), number));
            if (id == no_node) id = turn_.create_instance(pool, std::to_string(number));
            node(id).added = false;
            wanted_.insert(id);
        }
    }

    void reorder(Supervision& s, std::vector<NodeId> order) {
        s.children = std::move(order);
        s.to_stop.clear();
        s.to_start.clear();
        s.next_rank = 0;
        for (const NodeId id : s.children) {
            Node& n = node(id);
            n.rank = s.next_rank++;
            if (n.pending_stop != ExitReason::none) s.to_stop.emplace(n.rank, id);
            if (n.in_order) s.to_start.emplace(n.rank, id);
        }
    }

    Turn& turn_;
    State& state_;
    spec::TreeIndex next_;
    std::vector<NodeId> movers_;
    std::vector<NodeId> leavers_;
    std::vector<std::string> held_leavers_;
    std::set<NodeId> wanted_;
};

// A reload that is still stopping children is overtaken: only the newest file counts.
Result<> Turn::plan_reload(const Command& command, Pending& pending) {
    if (state_.next_root) {
        const auto earlier = state_.pending.find(state_.reloading);
        pending.overtaken = std::move(earlier->second.overtaken);
        pending.overtaken.push_back(earlier->first);
        std::erase_if(state_.waiters,
                      [&](const auto& each) { return each.second.request == earlier->first; });
        state_.pending.erase(earlier);
    }
    state_.next_root = command.child;
    state_.reloading = command.request;
    pending.tasks.push_back({Task::Kind::graft});
    return {};
}

void Turn::graft(RequestId request) {
    Pending& pending = state_.pending.at(request);
    if (state_.shutting_down) {
        state_.next_root = nullptr;
        for (Node& n : state_.nodes) n.retired = false;
        pending.errors.emplace_back("the reload was dropped, as supd is shutting down");
        return;
    }
    Reload reload{*this, *state_.next_root};
    // The tree lives on while children stop, so the question is asked again after them.
    if (const std::vector<NodeId> running = reload.in_the_way(); !running.empty()) {
        std::ranges::move(tasks_for(Task::Kind::retire, running), std::back_inserter(pending.tasks));
        pending.tasks.push_back({Task::Kind::graft});
        return;
    }
    const std::vector<NodeId> starts = reload.apply(std::exchange(state_.next_root, nullptr));
    index_ties();
    actions_.emplace_back(SpecsChanged{});
    note(Note::Kind::reloaded, root_node, "the tree now follows the new file").cause = pending.cause;
    std::ranges::move(tasks_for(Task::Kind::start, starts), std::back_inserter(pending.tasks));
}

}  // namespace supd::engine
