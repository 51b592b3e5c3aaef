#include "supd/engine/consistency.hpp"

#include <algorithm>

#include "supd/base/bounds.hpp"
#include "supd/engine/query.hpp"
#include "supd/spec/diff.hpp"

namespace supd::engine {
namespace {

// Checks that the indexes, queues and counts agree with the nodes. Each check may rely on those before it.
class Checker {
public:
    explicit Checker(const State& state) : state_(state) {}

    Result<> run() {
        const bool sound = slots_add_up() && is_sound(root_node, 0) && totals_add_up() &&
                           added_names_are_free() && workers_are_sound() && hooks_are_sound() &&
                           unkillable_runs_are_sound() && jobs_are_sound() && links_are_sound() &&
                           owners_are_sound() && commands_are_sound();
        if (sound) return {};
        return failure("{} breaks the rule that {}", subject_, broken_rule_);
    }

private:
    bool rule(bool holds, std::string_view words) {
        if (!holds && broken_rule_.empty()) broken_rule_ = words;
        return holds;
    }

    bool exists(NodeId id) const { return id < state_.nodes.size() && state_.nodes[id].spec; }
    const Node& node(NodeId id) const { return state_.nodes[id]; }

    bool slots_add_up() {
        const auto& names = state_.by_name;
        const std::set<NodeId> free{state_.free_nodes.begin(), state_.free_nodes.end()};
        const auto is_free = [&](NodeId id) { return id < state_.nodes.size() && !node(id).spec; };
        const auto reserved =
            static_cast<size_t>(std::ranges::count_if(state_.unkillable.by_run, [&](const auto& entry) {
                return is_free(entry.first.node) && !free.contains(entry.first.node);
            }));
        const auto out_of_order = [&](NodeId a, NodeId b) { return node(a).name >= node(b).name; };
        return rule(exists(root_node), "there is a root") &&
               rule(std::ranges::all_of(names, [&](NodeId id) { return exists(id); }) &&
                        std::ranges::adjacent_find(names, out_of_order) == names.end(),
                    "the index of names is in order") &&
               rule(std::ranges::all_of(free, is_free) && free.size() == state_.free_nodes.size() &&
                        free.size() + reserved + names.size() == state_.nodes.size(),
                    "each slot is free, named, or kept for an unkillable run");
    }

    bool is_sound(NodeId id, size_t depth) {
        const Node& n = node(id);
        subject_ = n.name;
        ++nodes_;
        if (n.deadline != never) ++deadlines_;
        const bool has_supervisor =
            n.pending_start.in_order || has_pending_stop(n) || n.added_by_user ||
            n.state == ChildState::exit_queued || n.state == ChildState::finished_instance ||
            n.goal == Goal::remove_when_down || n.parent != no_node || n.name != n.spec->name;
        return rule(depth <= bounds::nesting + 2, "the tree is not too deep") &&
               rule(id != root_node || !has_supervisor, "root has no supervisor") &&
               rule(n.deadline == never || state_.deadlines.contains({n.deadline, id}),
                    "a deadline is on the list") &&
               rule(n.serial <= state_.last_serial, "a run has been counted") &&
               rule(!n.pending_start.in_order || n.pending_start, "only a pending start is queued") &&
               rule(!is_down(n) || !has_pending_stop(n), "what is down has no pending stop") &&
               rule((n.state == ChildState::stop_announced) == state_.stop_announcements.contains(id),
                    "STOPPING=1 has its time") &&
               rule(n.exit.unkillable == (n.spec->worker && state_.unkillable.by_name.contains(n.name)) &&
                        (!n.exit.unkillable || is_down(n)),
                    "a worker with an unkillable run is marked, and down") &&
               (n.spec->worker || is_sound_supervisor(id, depth));
    }

    bool is_sound_supervisor(NodeId id, size_t depth) {
        const auto found = state_.supervisions.find(id);
        if (!rule(found != state_.supervisions.end(), "a supervisor has its supervision")) return false;
        ++supervisions_;
        const Supervision& s = found->second;
        return children_fit_spec(id, s) && queues_fit_children(id, s) &&
               std::ranges::all_of(s.children, [&](NodeId child) { return is_sound(child, depth + 1); });
    }

    bool children_fit_spec(NodeId id, const Supervision& s) {
        const Node& n = node(id);
        const std::vector<spec::ChildPtr>& listed = n.spec->supervisor->children;
        const bool is_pool = n.spec->is_pool();
        uint32_t least_rank = 0;
        size_t index = 0;
        for (const NodeId child : s.children) {
            if (!rule(exists(child) && node(child).parent == id, "its children are its own")) return false;
            const Node& c = node(child);
            const bool in_file = !is_pool && index < listed.size();
            const bool fits =
                is_pool   ? c.spec->name == listed.front()->name && spec::same_kind(*c.spec, *listed.front())
                : in_file ? c.spec == listed[index] && !c.added_by_user && c.goal != Goal::remove_when_down
                          : c.added_by_user && c.spec->worker;
            if (!rule(c.rank >= least_rank && c.rank < s.next_rank, "its children's ranks rise") ||
                !rule(fits && (is_pool || c.state != ChildState::finished_instance),
                      "its children are those of its spec, then those added") ||
                !rule(is_named_within(c, n), "a child is named after its spec and its pools")) {
                return false;
            }
            if (!is_pool && !in_file) added_.push_back(c.spec->name);
            least_rank = c.rank + 1;
            ++index;
        }
        return rule(is_pool || index >= listed.size(), "it has each child of its spec");
    }

    static bool is_named_within(const Node& child, const Node& parent) {
        if (!child.name.starts_with(child.spec->name) || !suffix_of(child).starts_with(suffix_of(parent)))
            return false;
        const std::string_view own = suffix_of(child).substr(suffix_of(parent).size());
        return parent.spec->is_pool() ? own.starts_with('@') && !spec::name_problem(own.substr(1))
                                      : own.empty();
    }

    bool queues_fit_children(NodeId id, const Supervision& s) {
        const auto count = [&](auto has) {
            return static_cast<size_t>(
                std::ranges::count_if(s.children, [&](NodeId child) { return has(node(child)); }));
        };
        // `members` are just the children that `belong`, once each.
        const auto holds = [&](std::vector<NodeId> members, auto belongs) {
            std::ranges::sort(members);
            return members.size() == count(belongs) && std::ranges::adjacent_find(members) == members.end() &&
                   std::ranges::all_of(members, [&](NodeId child) {
                       return exists(child) && node(child).parent == id && belongs(node(child));
                   });
        };
        const auto by_rank = [&](const std::map<uint32_t, NodeId>& queue, auto belongs) {
            return queue.size() == count(belongs) && std::ranges::all_of(queue, [&](const auto& entry) {
                       if (!exists(entry.second)) return false;
                       const Node& c = node(entry.second);
                       return c.parent == id && c.rank == entry.first && belongs(c);
                   });
        };
        std::vector<NodeId> exited(s.exits.size());
        std::ranges::transform(s.exits, exited.begin(), &QueuedExit::child);
        const auto is_busy = [](const Node& c) {
            return !is_down(c) || c.pending_start || c.state == ChildState::exit_queued;
        };
        return rule(s.active == count([](const Node& c) { return !is_down(c); }),
                    "it counts its active children") &&
               rule(s.first_starts ==
                        count([](const Node& c) { return c.pending_start.reason == StartReason::first; }),
                    "it counts its first starts") &&
               rule(by_rank(s.to_stop, [](const Node& c) { return has_pending_stop(c); }),
                    "it queues each stop") &&
               rule(by_rank(s.to_start, [](const Node& c) { return c.pending_start.in_order; }),
                    "it queues each start") &&
               rule(holds(exited, [](const Node& c) { return c.state == ChildState::exit_queued; }),
                    "it queues each exit") &&
               rule(holds(s.finished_instances,
                          [](const Node& c) { return c.state == ChildState::finished_instance; }),
                    "it lists its finished instances") &&
               rule(std::ranges::is_sorted(s.restarts), "its restarts are in order") &&
               rule(!is_down(node(id)) ||
                        (count(is_busy) == 0 && (s.children.empty() || !node(id).spec->is_pool())),
                    "nothing goes on below a supervisor that is down");
    }

    bool totals_add_up() {
        subject_ = "the tree";
        const auto is_an_instance = [&](NodeId id) { return exists(id) && is_instance(state_, id); };
        const auto is_of_instance = [&](const auto& entry) { return is_an_instance(entry.first); };
        const auto in_use =
            std::ranges::count_if(state_.nodes, [](const Node& n) { return n.spec != nullptr; });
        return rule(nodes_ == state_.by_name.size() && nodes_ == static_cast<size_t>(in_use),
                    "each node is in the tree") &&
               rule(std::ranges::all_of(state_.nodes, [](const Node& n) { return n.spec || is_down(n); }),
                    "a free slot is down") &&
               rule(supervisions_ == state_.supervisions.size(), "each supervision has its supervisor") &&
               rule(deadlines_ == state_.deadlines.size(), "each deadline has its node") &&
               rule(std::ranges::all_of(state_.instance_args, is_of_instance),
                    "only instances have arguments") &&
               rule(std::ranges::all_of(state_.instance_env, is_of_instance),
                    "only instances have variables") &&
               rule(std::ranges::all_of(state_.followed, is_of_instance), "only instances are followed") &&
               rule(std::ranges::all_of(state_.extra_instances, is_an_instance),
                    "an extra instance is in a pool");
    }

    bool added_names_are_free() {
        std::ranges::sort(added_);
        bool free = std::ranges::none_of(
            added_, [](std::string_view name) { return spec::name_problem(name).has_value(); });
        spec::walk(*node(root_node).spec, [&](const spec::Child& child) {
            free = free && !std::ranges::binary_search(added_, std::string_view{child.name});
        });
        return rule(free, "a child that was added has a name of its own");
    }

    bool workers_are_sound() {
        const auto is_worker = [&](NodeId id) { return exists(id) && node(id).spec->worker; };
        const auto is_of_stopping_worker = [&](const auto& entry) {
            const std::optional<Exited>& exit = entry.second.exit;
            return is_worker(entry.first) && is_stopping(node(entry.first)) &&
                   (!exit || exit->run == run_of(state_, entry.first));
        };
        const auto is_unspawned = [&](const auto& entry) {
            return is_worker(entry.first.node) && node_of(state_, entry.first) != nullptr &&
                   node(entry.first.node).pid == 0;
        };
        const auto is_of_starting_worker = [&](const auto& entry) {
            return is_worker(entry.first) && node(entry.first).state == ChildState::starting;
        };
        const auto is_awaited = [&](const auto& entry) {
            const auto [first, last] = state_.waiters.equal_range(entry.first);
            return is_worker(entry.first) && !is_down(node(entry.first)) &&
                   std::any_of(first, last, [&](const auto& waiter) {
                       return waiter.second.request == entry.second &&
                              waiter.second.condition == WaitFor::reloaded;
                   });
        };
        const auto is_watching = [&](const auto& entry) {
            return is_worker(entry.first) && !node(entry.first).spec->worker->watch.empty();
        };
        return rule(std::ranges::all_of(state_.watched_since, is_watching),
                    "only a worker with watch watches") &&
               rule(std::ranges::all_of(state_.min_uptimes, is_of_starting_worker),
                    "only a starting worker is within its min_uptime") &&
               rule(std::ranges::all_of(state_.reload_commands, is_awaited),
                    "a reload command has a live worker, and a caller") &&
               rule(std::ranges::all_of(state_.stop_commands, is_of_stopping_worker),
                    "a stop command has a stopping worker") &&
               rule(std::ranges::all_of(state_.postponed.errors, is_unspawned),
                    "a postponed spawn has a run with no process");
    }

    bool hooks_are_sound() {
        const auto is_live_worker = [&](NodeId id) {
            return exists(id) && node(id).spec->worker && !is_down(node(id));
        };
        const auto awaits_process = [&](NodeId id) {
            return is_live_worker(id) && node(id).pid == 0 && !is_running(node(id));
        };
        const auto follows_run = [&](const auto& entry) {
            const auto& [name, hook] = entry;
            // A reload may have given the name to a supervisor, which is up at once if it takes in running
            // children.
            const NodeId id = find(state_, name);
            return hook.spec && hook.spec->worker && !hook.spec->worker->after_exit.argv.empty() &&
                   name.starts_with(hook.spec->name) && !is_live_worker(id);
        };
        const auto is_of_live_run = [&](const auto& entry) {
            const auto& [id, handover] = entry;
            return is_live_worker(id) && (handover.deadline == never || is_up(node(id))) &&
                   (!handover.exit || (is_up(node(id)) && handover.exit->run == run_of(state_, id)));
        };
        return rule(std::ranges::all_of(state_.hooks.before_starts, awaits_process),
                    "a before_start has a worker with no process") &&
               rule(std::ranges::all_of(state_.hooks.after_exits, follows_run),
                    "the worker of an after_exit is down") &&
               rule(std::ranges::all_of(state_.handovers, is_of_live_run), "a handover has a live worker");
    }

    bool unkillable_runs_are_sound() {
        const UnkillableRuns& runs = state_.unkillable;
        const auto is_sound_run = [&](const auto& entry) {
            const auto& [run, details] = entry;
            const auto named = runs.by_name.find(details.name);
            return named != runs.by_name.end() && named->second == run && run.node < state_.nodes.size() &&
                   details.exit.unkillable &&
                   (!exists(run.node) ||
                    (node(run.node).name == details.name && node(run.node).serial == run.serial));
        };
        return rule(
            runs.by_run.size() == runs.by_name.size() && std::ranges::all_of(runs.by_run, is_sound_run),
            "an unkillable run keeps its name and its slot");
    }

    bool jobs_are_sound() {
        std::set<std::pair<Time, NodeId>> deadlines;
        for (const auto& [id, job] : state_.jobs.by_node) {
            if (!rule(exists(id) && node(id).spec->worker, "a job is a worker")) return false;
            const std::optional<spec::Schedule>& schedule = node(id).spec->worker->schedule;
            const bool fits = (!job.next_cron_time || (schedule && schedule->is_cron())) &&
                              (job.next_interval == never || (schedule && !schedule->is_cron()));
            if (!rule(fits, "a job's next time is of its schedule")) return false;
            if (job.deadline != never) deadlines.emplace(job.deadline, id);
        }
        return rule(deadlines == state_.jobs.deadlines, "the deadlines of jobs are on their list");
    }

    bool links_are_sound() {
        const auto is_live_worker = [&](NodeId id) {
            return exists(id) && node(id).spec->worker && !is_down(node(id));
        };
        const auto is_mutual = [&](const auto& link) {
            const auto [from, to] = link.first;
            return from != to && is_live_worker(from) && state_.user_links.contains({to, from});
        };
        return rule(std::ranges::all_of(state_.user_links, is_mutual), "a link joins two live workers") &&
               rule(std::ranges::all_of(state_.pending_exit_messages,
                                        [&](const auto& owed) { return is_live_worker(owed.first); }),
                    "an EXIT message waits for a live worker");
    }

    bool owners_are_sound() {
        const Owners& owners = state_.owners;
        size_t listed = 0;
        for (const auto& [name, instances] : owners.by_owner) {
            if (!rule(!instances.empty(), "an owner has an instance")) return false;
            listed += instances.size();
            for (const auto& [order, id] : instances) {
                const Ownership* ownership = ownership_of(state_, id);
                if (!rule(exists(id) && is_instance(state_, id) && ownership != nullptr &&
                              ownership->owner == name && ownership->order == order &&
                              order <= state_.last_cause,
                          "an owner lists its own instances")) {
                    return false;
                }
                const Node* owner = node_of(state_, ownership->run);
                if (!rule(owner != nullptr ? owner->name == name && owner->spec->worker
                                           : node(id).goal == Goal::remove_when_down && !is_down(node(id)),
                          "an instance has a live owner, or is on its way out")) {
                    return false;
                }
            }
        }
        return rule(listed == owners.by_instance.size(), "each owned instance is listed by its owner");
    }

    bool commands_are_sound() {
        std::map<RequestId, uint32_t> awaited;
        for (const auto& [id, waiter] : state_.waiters) {
            if (!rule(exists(id) && state_.commands.contains(waiter.request),
                      "a waiter has its node and its command"))
                return false;
            ++awaited[waiter.request];
        }
        for (const auto& [request, pending] : state_.commands) {
            const auto applications = std::ranges::count(pending.tasks, TaskKind::apply_reload, &Task::kind);
            const bool is_the_reload = state_.next_root && state_.reloading == request;
            const bool cascades_from_root = std::ranges::any_of(pending.tasks, [&](const Task& task) {
                return task.kind == TaskKind::cascade &&
                       std::ranges::count(task.names, node(root_node).name) > 0;
            });
            if (!rule((pending.awaited > 0 || waits_for_earlier_roll(state_, request)) &&
                          pending.awaited == awaited[request],
                      "a command counts what it waits for") ||
                !rule(applications == (is_the_reload ? 1 : 0), "only the reload under way applies a spec") ||
                !rule(!cascades_from_root, "root has no siblings")) {
                return false;
            }
        }
        return rule(!state_.next_root || state_.commands.contains(state_.reloading),
                    "a reload has its command");
    }

    const State& state_;
    std::string_view subject_ = "the tree";
    std::string_view broken_rule_;
    std::vector<std::string_view> added_;
    size_t nodes_ = 0;
    size_t supervisions_ = 0;
    size_t deadlines_ = 0;
};

}  // namespace

Result<> check_consistency(const State& state) { return Checker{state}.run(); }

}  // namespace supd::engine
