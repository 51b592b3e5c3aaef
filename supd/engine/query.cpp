#include "supd/engine/query.hpp"

#include <algorithm>
#include <set>

#include "supd/base/text.hpp"
#include "supd/engine/policy.hpp"

namespace supd::engine {
namespace {

auto first_named_from(const State& state, std::string_view name) {
    return std::ranges::lower_bound(state.by_name, name, {},
                                    [&](NodeId id) -> std::string_view { return state.nodes[id].name; });
}

bool has_child_named(const spec::Child& top, const std::string& name) {
    bool found = false;
    spec::walk(top, [&](const spec::Child& child) { found = found || child.name == name; });
    return found;
}

std::vector<NodeId> recipients(const State& state, NodeId id, bool of_links,
                               const std::function<bool(NodeRange)>& skips) {
    std::vector<NodeId> found;
    const auto gather = [&](const std::string& subject) {
        const auto [first, last] = state.link_edges.equal_range(subject);
        std::set<std::string_view> seen;
        for (auto edge = first; edge != last; ++edge) {
            if (edge->second.is_link != of_links || !seen.insert(edge->second.recipient).second) continue;
            const NodeRange named = resolve_name(state, id, edge->second.recipient);
            if (skips && skips(named)) continue;
            for (const NodeId recipient : named) {
                if (recipient != id && state.nodes[recipient].spec->worker) found.push_back(recipient);
            }
        }
    };
    const Node& node = state.nodes[id];
    gather(node.spec->name);
    if (!suffix_of(node).empty()) gather(node.name);  // a child added by hand can name one instance
    return found;
}

std::string_view last_id_in(std::string_view suffix) { return suffix.substr(suffix.rfind('@') + 1); }

}  // namespace

Status status_of(const Node& node) {
    switch (node.state) {
    case ChildState::starting: return Status::starting;
    case ChildState::running: return Status::running;
    case ChildState::stop_announced:
    case ChildState::exiting:
    case ChildState::stopping: return Status::stopping;
    case ChildState::down:
    case ChildState::exit_queued:
    case ChildState::finished_instance: break;
    }
    if (node.exit.unkillable) return Status::stopping;
    if (!is_supervised(node)) return Status::stopped;
    if (node.pending_start || node.awaits_reload) return Status::restarting;
    if (node.state == ChildState::exit_queued && needs_restart(*node.spec, node.exit))
        return Status::restarting;
    if (is_failure(node.exit)) return Status::failed;
    const bool is_done =
        node.exit.reason == ExitReason::finished || node.exit.reason == ExitReason::auto_shutdown;
    return is_done ? Status::done : Status::stopped;
}

std::string status_in_words(const Node& node) {
    const Status status = status_of(node);
    return fmt::format("{} {}", status == Status::failed ? "has" : "is", name_of(status));
}

std::string stays_down_notice(const Node& node) {
    if (node.spec->is_scheduled()) return node.name + " stays down until its next scheduled time";
    return fmt::format("{} stays down until {}", node.name, what_starts_it(node));
}

std::string what_starts_it(const Node& node) {
    const bool watches = node.spec->worker && !node.spec->worker->watch.empty() && is_supervised(node) &&
                         is_failure(node.exit);
    return fmt::format("{}`supctl start {}`", watches ? "a change of its files, or " : "",
                       shell_quote(node.name));
}

bool begins_stopped(const Node& node) { return !node.spec->starts_at_boot() && suffix_of(node).empty(); }

bool needs_reviving(const Node& node) {
    const spec::Child& child = *node.spec;
    if (!is_supervised(node) || node.awaits_reload || child.restart == spec::Restart::temporary) return false;
    switch (status_of(node)) {
    case Status::running:
    case Status::done: return false;
    case Status::failed: return true;
    case Status::stopped: return child.autostart;
    case Status::restarting: return !child.optional;
    case Status::starting:
    case Status::stopping: return !child.optional && (node.pending_start || always_runs(child));
    }
    return false;
}

const std::string& failed_worker_of(const State& state, NodeId id) {
    const Node& node = state.nodes[id];
    return node.spec->worker ? node.name : state.supervisions.at(id).failed_worker;
}

NodeId find(const State& state, std::string_view name) {
    const auto found = first_named_from(state, name);
    return found != state.by_name.end() && state.nodes[*found].name == name ? *found : no_node;
}

std::vector<std::string> supervisors_above(const State& state, NodeId id) {
    std::vector<std::string> names;
    for (NodeId above = state.nodes[id].parent; above != no_node && above != root_node;
         above = state.nodes[above].parent)
        names.push_back(state.nodes[above].name);
    return names;
}

Result<NodeId> look_up(const State& state, std::string_view name) {
    if (const NodeId id = find(state, name); id != no_node) return id;
    return no_such_child(state, name);
}

std::set<NodeId> left_out_by(const State& state, const std::vector<std::string>& only) {
    std::set<NodeId> left_out;
    walk(state, root_node, [&](NodeId id) {
        if (!only.empty() || begins_stopped(state.nodes[id])) left_out.insert(id);
    });
    left_out.erase(root_node);
    for (const std::string& name : only) {
        const NodeId named = find(state, name);
        if (named == no_node) continue;
        walk(state, named, [&](NodeId below) {
            if (!begins_stopped(state.nodes[below])) left_out.erase(below);
        });
        for (NodeId above = named; above != no_node; above = state.nodes[above].parent) left_out.erase(above);
    }
    return left_out;
}

Error no_such_child(const State& state, std::string_view name) {
    std::vector<std::string> names;
    for (const NodeId id : state.by_name) {
        const Node& n = state.nodes[id];
        if (n.spec->is_pool() && n.spec->supervisor->children.front()->name == name) {
            return failure(
                R"("{0}" is the template of the pool {1}; name the pool, or an instance as {0}@ID)", name,
                n.name);
        }
        names.push_back(n.name);
    }
    const std::string hint = did_you_mean(name, names);
    return failure(R"(there is no child named "{}"{})", printable(name),
                   hint.empty() ? "; `supctl status` lists them" : hint);
}

const Node* node_of(const State& state, Run run) {
    if (run.node >= state.nodes.size()) return nullptr;
    const Node& n = state.nodes[run.node];
    return n.serial == run.serial && !is_down(n) ? &n : nullptr;
}

bool runs_before_start(const State& state, Run run) {
    return state.hooks.before_starts.contains(run.node) && node_of(state, run) != nullptr;
}

RunHook action_of(const std::string& name, const AfterExit& hook) {
    return {{hook.run, name, hook.spec, hook.pid, hook.env}, HookKind::after_exit, hook.exit};
}

bool awaits_successor(const State& state, Run run) {
    const auto found = state.handovers.find(run.node);
    return found != state.handovers.end() && found->second.exit && node_of(state, run) != nullptr;
}

bool is_looking_for_main(const State& state, Run run) {
    const auto found = state.handovers.find(run.node);
    return found != state.handovers.end() && found->second.stage == HandoverStage::looking &&
           node_of(state, run) != nullptr;
}

FindMain search_for_main(const State& state, NodeId id) {
    const Handover& handover = state.handovers.at(id);
    const bool has_exited_0 = handover.exit && handover.exit->code == 0 && handover.exit->signal == 0;
    return {subject_of(state, id), has_exited_0 ? handover.named : 0, handover.awaits_pid_file};
}

const UnkillableRun* unkillable_run(const State& state, const std::string& name) {
    const auto found = state.unkillable.by_name.find(name);
    return found == state.unkillable.by_name.end() ? nullptr : &state.unkillable.by_run.at(found->second);
}

const std::vector<NodeId>& children_of(const State& state, NodeId id) {
    static const std::vector<NodeId> none;
    return state.nodes[id].spec->supervisor ? state.supervisions.at(id).children : none;
}

uint32_t wanted_instances(const State& state, NodeId pool) {
    return state.supervisions.at(pool).scaled_to.value_or(state.nodes[pool].spec->supervisor->instances);
}

bool is_wanted_instance(const State& state, NodeId instance) {
    const Node& node = state.nodes[instance];
    const uint32_t number = parse_number<uint32_t>(instance_id(node)).value_or(0);
    return number > 0 && number <= wanted_instances(state, node.parent) && !is_owned(state, instance);
}

uint32_t missing_instances(const State& state, NodeId pool) {
    const auto counts = [&](NodeId id) {
        const Node& node = state.nodes[id];
        if (state.extra_instances.contains(id) || is_owned(state, id)) return false;
        return is_supervised(node) && (node.state != ChildState::finished_instance || needs_reviving(node) ||
                                       is_wanted_instance(state, id));
    };
    const Supervision& s = state.supervisions.at(pool);
    const auto present = s.unlisted_jobs + static_cast<uint32_t>(std::ranges::count_if(s.children, counts));
    const uint32_t wanted = wanted_instances(state, pool);
    return wanted - std::min(wanted, present);
}

bool is_instance(const State& state, NodeId id) {
    const NodeId parent = state.nodes[id].parent;
    return parent != no_node && state.nodes[parent].spec->is_pool();
}

bool is_outdated(const State& state, NodeId id) {
    const Node& node = state.nodes[id];
    return is_instance(state, id) && node.spec != state.nodes[node.parent].spec->supervisor->children.front();
}

bool is_on_trial(const State& state, NodeId id) {
    return std::ranges::any_of(state.extra_instances, [&](NodeId extra) {
        const Node& node = state.nodes[extra];
        return !node.was_ready && node.restarts == 0 && is_within(state, id, extra) &&
               is_being_rolled(state, node.parent);
    });
}

bool is_within(const State& state, NodeId id, NodeId top) {
    while (id != no_node && id != top) id = state.nodes[id].parent;
    return id == top;
}

std::string_view suffix_of(const Node& node) {
    return std::string_view{node.name}.substr(node.spec->name.size());
}

std::string_view instance_id(const Node& node) { return last_id_in(suffix_of(node)); }

std::string_view Subject::instance() const {
    return last_id_in(std::string_view{name}.substr(spec->name.size()));
}

Subject subject_of(const State& state, NodeId id) {
    const Node& node = state.nodes[id];
    return {{id, node.serial}, node.name, node.spec, node.pid, instance_env(state, id)};
}

std::vector<std::string> instance_args(const State& state, NodeId id) {
    while (id != no_node && !is_instance(state, id)) id = state.nodes[id].parent;
    const auto found = state.instance_args.find(id);
    return found == state.instance_args.end() ? std::vector<std::string>{} : found->second;
}

std::vector<std::string> instance_env(const State& state, NodeId id) {
    std::vector<std::string> env;
    for (; id != no_node && !state.instance_env.empty(); id = state.nodes[id].parent) {
        if (const auto found = state.instance_env.find(id); found != state.instance_env.end())
            env.insert(env.begin(), found->second.begin(), found->second.end());
    }
    return env;
}

bool starts_before(const State& state, NodeId a, NodeId b) {
    const auto path_to = [&](NodeId id) {
        std::vector<uint32_t> ranks;
        for (; id != root_node; id = state.nodes[id].parent)
            ranks.insert(ranks.begin(), state.nodes[id].rank);
        return ranks;
    };
    return path_to(a) < path_to(b);
}

bool is_being_stopped(const State& state, NodeId id) {
    for (; id != no_node; id = state.nodes[id].parent) {
        if (is_stopping(state.nodes[id]) || has_pending_stop(state.nodes[id])) return true;
    }
    return false;
}

bool follows_schedule(const State& state, NodeId id) {
    const Node& node = state.nodes[id];
    return node.spec->is_scheduled() && is_supervised(node) && is_running(state.nodes[node.parent]) &&
           !is_being_stopped(state, node.parent);
}

Budget budget_of(const State& state, NodeId supervisor, Time now) {
    const spec::Supervisor& rules = *state.nodes[supervisor].spec->supervisor;
    const Supervision& s = state.supervisions.at(supervisor);
    const auto remembered = std::ranges::partition_point(
        s.restarts, [&](Time restart) { return after(restart, rules.period) <= now; });
    return {static_cast<uint32_t>(s.restarts.end() - remembered),
            spec::intensity_of(rules, s.children.size() - s.finished_instances.size())};
}

bool is_short_of_time(const State& state, NodeId id, Time now) {
    const Node& node = state.nodes[id];
    if (is_down(node) || node.state == ChildState::running || state.min_uptimes.contains(id)) return false;
    Time deadline = node.deadline;
    for (NodeId above = node.parent; above != no_node; above = state.nodes[above].parent) {
        if (is_stopping(state.nodes[above])) deadline = std::min(deadline, state.nodes[above].deadline);
    }
    return deadline != never && now - node.since >= (deadline - node.since) / 4;
}

bool is_crash_looping(const Node& node, Time now) {
    const bool has_recovered = is_running(node) && now - node.since >= crash_loop_uptime;
    return node.crash_loop_restarts >= crash_loop_length && !has_recovered && is_supervised(node);
}

bool is_being_rolled(const State& state, NodeId pool) {
    return std::ranges::any_of(state.commands, [&](const auto& command) {
        return command.second.rolled_pool == state.nodes[pool].name;
    });
}

bool waits_for_earlier_roll(const State& state, RequestId request) {
    const std::deque<Task>& tasks = state.commands.at(request).tasks;
    if (tasks.empty() || tasks.front().kind != TaskKind::roll) return false;
    return std::ranges::any_of(state.commands, [&](const auto& other) {
        return std::ranges::count(tasks.front().names, other.second.rolled_pool) > 0;
    });
}

std::vector<NodeId> links_of(const State& state, NodeId id, const std::function<bool(NodeRange)>& skips) {
    std::vector<NodeId> partners;
    if (state.nodes[id].spec->worker) partners = recipients(state, id, true, skips);
    const auto& links = state.user_links;
    std::erase_if(partners, [&](NodeId partner) { return links.contains({id, partner}); });
    for (auto link = links.lower_bound({id, 0}); link != links.end() && link->first.first == id; ++link) {
        if (link->second) partners.push_back(link->first.second);
    }
    if (state.owners.by_instance.empty()) return partners;
    const NodeId owner = linked_owner_of(state, id);
    const auto is_own = [&](NodeId other) { return is_linked_instance_of(state, id, other); };
    std::erase_if(partners, [&](NodeId other) { return other == owner || is_own(other); });
    if (owner != no_node) partners.push_back(owner);
    std::ranges::copy_if(instances_owned_by(state, id), std::back_inserter(partners), is_own);
    return partners;
}

std::vector<NodeId> monitors_on(const State& state, NodeId id) {
    return recipients(state, id, false, nullptr);
}

// Within an instance a name means that instance's child; from outside, it means every instance's.
NodeRange resolve_name(const State& state, NodeId from, const std::string& name) {
    NodeId scope = from;
    while (scope != root_node &&
           !(is_instance(state, scope) && has_child_named(*state.nodes[scope].spec, name))) {
        scope = state.nodes[scope].parent;
    }
    const std::string stem = name + std::string{suffix_of(state.nodes[scope])};
    const auto exact = first_named_from(state, stem);
    if (exact != state.by_name.end() && state.nodes[*exact].name == stem) return {exact, 1};
    constexpr char after_at_sign = '@' + 1;
    return {first_named_from(state, stem + '@'), first_named_from(state, stem + after_at_sign)};
}

}  // namespace supd::engine
