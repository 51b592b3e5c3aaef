#include "supd/engine/query.hpp"

#include <algorithm>
#include <array>

#include "supd/base/text.hpp"
#include "supd/engine/policy.hpp"

namespace supd::engine {
namespace {

constexpr std::array status_names{"starting", "running", "stopping", "restarting",
                                  "stopped",  "done",    "failed"};

auto first_named_from(const State& state, std::string_view name) {
    return std::ranges::lower_bound(state.by_name, name, {},
                                    [&](NodeId id) -> std::string_view { return state.nodes[id].name; });
}

bool lists(const spec::Child& top, const std::string& name) {
    bool found = false;
    spec::walk(top, [&](const spec::Child& child) { found = found || child.name == name; });
    return found;
}

std::vector<NodeId> listeners(const State& state, NodeId id, bool of_links) {
    std::vector<NodeId> found;
    const auto gather = [&](const std::string& subject) {
        const auto [first, last] = state.ties.equal_range(subject);
        for (auto tie = first; tie != last; ++tie) {
            if (tie->second.is_link != of_links) continue;
            for (const NodeId listener : resolve_name(state, id, tie->second.listener)) {
                if (listener != id && state.nodes[listener].spec->worker) found.push_back(listener);
            }
        }
    };
    const Node& node = state.nodes[id];
    gather(node.spec->name);
    if (!suffix_of(node).empty()) gather(node.name);  // a child added by hand can name one instance
    return found;
}

// The worker that holds `id` up.
std::string obstacle(const State& state, NodeId id, Time now) {
    const Node& n = state.nodes[id];
    const bool waits_its_turn =
        n.phase == Phase::down ? n.in_order : is_up(n) && n.pending_stop != ExitReason::none;
    if (n.phase == Phase::down && now < n.not_before) {
        return fmt::format("the next try of {}, in {}", n.name, format_duration(n.not_before - now));
    }
    for (const NodeId other : children_of(state, waits_its_turn ? n.parent : id)) {
        const Node& o = state.nodes[other];
        const bool in_the_way = o.phase == Phase::starting || o.phase == Phase::stopping ||
                                (o.due != StartReason::none && now < o.not_before);
        if (in_the_way && o.pending_stop == ExitReason::none) return obstacle(state, other, now);
        if (o.phase == Phase::stopping) return obstacle(state, other, now);
    }
    if (n.phase != Phase::stopping) return fmt::format("{} to be ready", n.name);
    if (n.end.killed || n.deadline == never) return fmt::format("{} to stop", n.name);
    return fmt::format("{} to stop (KILL in {})", n.name, format_duration(n.deadline - now));
}

}  // namespace

Status status_of(const Node& node) {
    switch (node.phase) {
    case Phase::starting: return Status::starting;
    case Phase::running: return Status::running;
    case Phase::stopping: return Status::stopping;
    case Phase::down: break;
    }
    if (node.held) return Status::stopped;
    if (node.due != StartReason::none || node.retired) return Status::restarting;
    if (node.death_waits && needs_restart(*node.spec, node.end)) return Status::restarting;
    if (is_failure(node.end)) return Status::failed;
    return node.end.why == ExitReason::finished || node.end.why == ExitReason::auto_shutdown
               ? Status::done
               : Status::stopped;
}

std::string_view name_of(Status status) { return status_names.at(static_cast<size_t>(status)); }

Result<Status> parse_status(std::string_view text) {
    const auto* found = std::ranges::find(status_names, keyword_form(text));
    if (found != status_names.end()) return static_cast<Status>(found - status_names.begin());
    return failure(R"("{}" is not a state; use {})", printable(text),
                   list_in_words({status_names.begin(), status_names.end()}, "or"));
}

NodeId find(const State& state, std::string_view name) {
    const auto found = first_named_from(state, name);
    return found != state.by_name.end() && state.nodes[*found].name == name ? *found : no_node;
}

Result<NodeId> look_up(const State& state, std::string_view name) {
    if (const NodeId id = find(state, name); id != no_node) return id;
    return no_such_child(state, name);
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
    return n.serial == run.serial && n.phase != Phase::down ? &n : nullptr;
}

const std::vector<NodeId>& children_of(const State& state, NodeId id) {
    static const std::vector<NodeId> none;
    return state.nodes[id].spec->supervisor ? state.supervisions.at(id).children : none;
}

bool is_instance(const State& state, NodeId id) {
    const NodeId parent = state.nodes[id].parent;
    return parent != no_node && state.nodes[parent].spec->is_pool();
}

bool is_within(const State& state, NodeId id, NodeId top) {
    while (id != no_node && id != top) id = state.nodes[id].parent;
    return id == top;
}

std::string_view suffix_of(const Node& node) {
    return std::string_view{node.name}.substr(node.spec->name.size());
}

std::string_view instance_id(const Node& node) {
    const std::string_view suffix = suffix_of(node);
    return suffix.substr(suffix.rfind('@') + 1);
}

std::vector<std::string> instance_args(const State& state, NodeId id) {
    while (id != no_node && !is_instance(state, id)) id = state.nodes[id].parent;
    const auto found = state.instance_args.find(id);
    return found == state.instance_args.end() ? std::vector<std::string>{} : found->second;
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
        if (state.nodes[id].phase == Phase::stopping || state.nodes[id].pending_stop != ExitReason::none)
            return true;
    }
    return false;
}

Budget budget_of(const State& state, NodeId supervisor, Time now) {
    const spec::Supervisor& rules = *state.nodes[supervisor].spec->supervisor;
    const Supervision& s = state.supervisions.at(supervisor);
    const auto remembered = std::ranges::partition_point(
        s.restarts, [&](Time restart) { return after(restart, rules.period) <= now; });
    return {static_cast<uint32_t>(s.restarts.end() - remembered),
            spec::intensity_of(rules, s.children.size() - s.ended_instances.size())};
}

bool is_crash_looping(const Node& node, Time now) {
    const bool has_calmed = node.phase == Phase::running && now - node.since >= crash_loop_uptime;
    return node.crash_loop_restarts >= crash_loop_length && !has_calmed && !node.held;
}

std::vector<NodeId> links_of(const State& state, NodeId id) {
    if (!state.nodes[id].spec->worker) return {};
    std::vector<NodeId> partners = listeners(state, id, true);
    const auto& links = state.user_links;
    for (auto link = links.lower_bound({id, 0}); link != links.end() && link->first.first == id; ++link) {
        std::erase(partners, link->first.second);
        if (link->second) partners.push_back(link->first.second);
    }
    return partners;
}

std::vector<NodeId> monitors_on(const State& state, NodeId id) { return listeners(state, id, false); }

// Within an instance a name means that instance's child; from outside, it means every instance's.
std::vector<NodeId> resolve_name(const State& state, NodeId from, const std::string& name) {
    NodeId scope = from;
    while (scope != root_node && !(is_instance(state, scope) && lists(*state.nodes[scope].spec, name))) {
        scope = state.nodes[scope].parent;
    }
    const std::string stem = name + std::string{suffix_of(state.nodes[scope])};
    if (const NodeId id = find(state, stem); id != no_node) return {id};
    const std::string prefix = stem + '@';
    std::vector<NodeId> found;
    for (auto next = first_named_from(state, prefix);
         next != state.by_name.end() && state.nodes[*next].name.starts_with(prefix); ++next) {
        found.push_back(*next);
    }
    return found;
}

std::string waiting_for(const State& state, RequestId request, Time now) {
    const auto waiter =
        std::ranges::find_if(state.waiters, [&](const auto& each) { return each.second.request == request; });
    return waiter == state.waiters.end() ? "an earlier command" : obstacle(state, waiter->first, now);
}

bool is_quiet(const State& state) {
    return state.pending.empty() && std::ranges::none_of(state.nodes, [](const Node& n) {
               return n.spec && n.spec->worker && (n.phase == Phase::starting || n.phase == Phase::stopping);
           });
}

}  // namespace supd::engine
