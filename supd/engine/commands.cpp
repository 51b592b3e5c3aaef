#include <algorithm>
#include <array>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "turn.hpp"

namespace supd::engine {
namespace {

using Verb = Command::Verb;

std::string story_of(const Command& command) {
    if (!command.story.empty()) return command.story;
    constexpr std::array verbs{"start",  "stop", "restart", "spawn",  "scale",   "add",
                               "remove", "link", "unlink",  "reload", "shutdown"};
    std::string words = verbs.at(static_cast<size_t>(command.verb));
    if (!command.names.empty()) words += " " + list_in_words(command.names);
    if (command.verb == Verb::scale) words += fmt::format(" to {}", command.count);
    if (command.verb == Verb::add)
        words = fmt::format("add {} to {}", command.child->name, list_in_words(command.names));
    if (command.force) words += " by force";
    return "told by hand to " + words;
}

void append(Pending& pending, const std::vector<Task>& tasks) {
    pending.tasks.insert(pending.tasks.end(), tasks.begin(), tasks.end());
}

bool is_linkable(const Node& node) { return node.spec->worker && !node.spec->is_supervisor_process(); }

Error not_linkable(const std::string& name) {
    return failure("{} is a supervisor, and links join workers; a monitor can watch it", name);
}

}  // namespace

void Turn::on(const Command& command) {
    const auto refuse = [&](Reply::Outcome outcome, const Error& error) {
        actions_.emplace_back(Reply{command.request, outcome, error.message});
    };
    std::vector<NodeId> targets;
    for (const std::string& name : command.names) {
        const Result<NodeId> id = look_up(state_, name);
        if (!id) return refuse(Reply::Outcome::no_such_name, id.error());
        targets.push_back(*id);
    }
    std::ranges::sort(targets, [&](NodeId a, NodeId b) { return starts_before(state_, a, b); });
    targets.erase(std::unique(targets.begin(), targets.end()), targets.end());

    // The command comes first in its story, so its note is written now and taken back on a refusal.
    Pending pending{.cause = new_cause(), .force = command.force};
    Note& told =
        note(Note::Kind::commanded, targets.empty() ? root_node : targets.front(), story_of(command));
    told.cause = pending.cause;
    if (const Result<> planned = plan(command, targets, pending); !planned) {
        actions_.clear();
        return refuse(Reply::Outcome::failed, planned.error());
    }
    actions_.emplace_back(
        Accepted{command.request, command.verb == Verb::spawn ? pending.tasks.front().names.front() : ""});
    state_.pending.emplace(command.request, std::move(pending));
    if (command.verb == Verb::shutdown && node(root_node).phase != Phase::down)
        await(command.request, root_node, false);
    commands_to_proceed_.push_back(command.request);
}

// A command that is refused has changed nothing.
Result<> Turn::plan(const Command& command, const std::vector<NodeId>& targets, Pending& pending) {
    if (command.verb == Verb::shutdown) return plan_shutdown(command, pending);
    if (state_.shutting_down && command.verb != Verb::stop) return failure("supd is shutting down");
    if (command.verb == Verb::reload) return plan_reload(command, pending);
    if (targets.empty()) return failure("the command names no child");
    switch (command.verb) {
    case Verb::start: return plan_start(targets, pending);
    case Verb::stop: return plan_stop(targets, pending);
    case Verb::restart: return plan_restart(command, targets, pending);
    case Verb::spawn: return plan_spawn(command, targets.front(), pending);
    case Verb::scale: return plan_scale(command.count, targets.front(), pending);
    case Verb::add: return plan_add(command.child, targets.front(), pending);
    case Verb::remove: return plan_remove(targets, pending);
    case Verb::link: return plan_link(targets, true);
    case Verb::unlink: return plan_link(targets, false);
    case Verb::reload:
    case Verb::shutdown: break;
    }
    return {};
}

Result<> Turn::check_startable(const std::vector<NodeId>& targets) {
    for (const NodeId id : targets) {
        const Node& n = node(id);
        if (n.doomed) return failure("{} is being removed", n.name);
        if (n.parent == no_node || is_up(node(n.parent))) continue;
        NodeId highest = n.parent;
        while (node(highest).parent != no_node && !is_up(node(node(highest).parent)))
            highest = node(highest).parent;
        if (std::ranges::any_of(targets, [&](NodeId other) { return is_within(state_, highest, other); }))
            continue;
        return failure("{} cannot start while its supervisor {} is {}; start {} first", n.name,
                       node(highest).name, name_of(status_of(node(highest))), node(highest).name);
    }
    return {};
}

void Turn::lift_holds(NodeId top) {
    walk(state_, top, [&](NodeId id) { node(id).held = node(id).doomed; });
}

Result<> Turn::plan_start(const std::vector<NodeId>& targets, Pending& pending) {
    if (Result<> startable = check_startable(targets); !startable) return startable;
    std::vector<NodeId> starts;
    for (const NodeId target : targets) {
        // A supervisor that is up starts nothing by itself, so what was stopped below it is named here.
        walk(state_, target, [&](NodeId id) {
            const Node& n = node(id);
            if (id == target || (n.held && !n.doomed && n.spec->autostart && is_up(node(n.parent))))
                starts.push_back(id);
        });
        lift_holds(target);
    }
    append(pending, tasks_for(Task::Kind::start, starts));
    return {};
}

Result<> Turn::plan_stop(const std::vector<NodeId>& targets, Pending& pending) {
    append(pending, tasks_for(Task::Kind::stop, targets));
    for (const NodeId id : targets) {
        node(id).held = true;
        if (is_instance(state_, id)) node(id).doomed = true;
        cancel_start(id, "was stopped by hand before it was ready");
        forget_death(id);
    }
    return {};
}

Result<> Turn::plan_restart(const Command& command, const std::vector<NodeId>& targets, Pending& pending) {
    if (Result<> startable = check_startable(targets); !startable) return startable;
    if (command.rolling) {
        pending.halts_on_error = true;
        for (const NodeId pool : targets) {
            if (!node(pool).spec->is_pool())
                return failure("{} is not a pool; leave out --rolling", node(pool).name);
            if (!is_up(node(pool))) return failure("{} is not running; start it first", node(pool).name);
            for (const NodeId id : supervision(pool).children) {
                const Node& n = node(id);
                // One that an earlier roll left down is part of the next; one whose work is done is not.
                if (n.doomed || (n.shelved && n.was_ready)) continue;
                append(pending, {{Task::Kind::halt, {n.name}}, {Task::Kind::start, {n.name}}});
            }
        }
        return {};
    }
    Task cascade{Task::Kind::cascade};
    std::vector<NodeId> alone;
    for (const NodeId id : targets) {
        lift_holds(id);
        const NodeId parent = node(id).parent;
        // An instance does not outlive its pool, whose restart brings fresh ones.
        if (!alone.empty() && is_within(state_, id, alone.back()) && node(id).spec->autostart) continue;
        if (command.cascade && parent != no_node && is_up(node(parent)) &&
            restarts_groups(rules(parent).strategy)) {
            cascade.names.push_back(node(id).name);
        } else {
            alone.push_back(id);
        }
    }
    append(pending, tasks_for(Task::Kind::halt, alone));
    pending.tasks.push_back(std::move(cascade));
    append(pending, tasks_for(Task::Kind::start, alone));
    return {};
}

Result<> Turn::check_room(NodeId supervisor, size_t more) {
    const Node& n = node(supervisor);
    if (!is_up(n)) return failure("{0} is {1}; start {0} first", n.name, name_of(status_of(n)));
    if (state_.by_name.size() + more > bounds::children) {
        return failure("that would take the tree past its limit of {} children", bounds::children);
    }
    return {};
}

std::string Turn::free_instance_id(NodeId pool) {
    const std::string stem = fmt::format("{}{}@", rules(pool).children.front()->name, suffix_of(node(pool)));
    uint32_t& last = supervision(pool).last_id;
    while (find(state_, stem + std::to_string(++last)) != no_node) {
    }
    return std::to_string(last);
}

Result<> Turn::plan_spawn(const Command& command, NodeId pool, Pending& pending) {
    if (!node(pool).spec->is_pool()) {
        return failure("{} is not a pool (simple_one_for_one); `supctl add` gives other supervisors a child",
                       node(pool).name);
    }
    const spec::Child& kind = *rules(pool).children.front();
    if (Result<> room = check_room(pool, spec::size_of(kind)); !room) return room;
    if (!command.id.empty()) {
        if (const auto problem = spec::name_problem(command.id)) {
            return failure(R"("{}" cannot be an instance's ID: {})", printable(command.id), *problem);
        }
        const NodeId same =
            find(state_, fmt::format("{}{}@{}", kind.name, suffix_of(node(pool)), command.id));
        if (same != no_node && !node(same).shelved) {
            return failure("{} exists already; choose another --name, or stop it first", node(same).name);
        }
        if (same != no_node) erase(same);
    }
    const NodeId id = create_instance(pool, command.id.empty() ? free_instance_id(pool) : command.id);
    node(id).added = true;
    if (!command.args.empty()) state_.instance_args.emplace(id, command.args);
    append(pending, {{Task::Kind::start, {node(id).name}}, {Task::Kind::discard, {node(id).name}}});
    return {};
}

Result<> Turn::plan_scale(uint32_t count, NodeId pool, Pending& pending) {
    if (!node(pool).spec->is_pool()) return failure("{} is not a pool (simple_one_for_one)", node(pool).name);
    Supervision& s = supervision(pool);
    std::vector<NodeId> live;
    std::ranges::copy_if(s.children, std::back_inserter(live),
                         [&](NodeId id) { return !node(id).shelved && !node(id).doomed; });
    const size_t missing = count - std::min<size_t>(count, live.size());
    if (Result<> room = check_room(pool, missing * spec::size_of(*rules(pool).children.front())); !room)
        return room;
    while (!s.ended_instances.empty()) erase(s.ended_instances.back());
    if (missing == 0) return plan_stop({live.begin() + count, live.end()}, pending);

    // An ID often picks a port or a shard, so the gaps are filled first.
    const uint32_t last_id = std::exchange(s.last_id, 0);
    Task start{Task::Kind::start};
    while (start.names.size() < missing) {
        Node& instance = node(create_instance(pool, free_instance_id(pool)));
        instance.added = true;
        start.names.push_back(instance.name);
    }
    s.last_id = std::max(s.last_id, last_id);
    append(pending, {start, {Task::Kind::discard, start.names}});
    return {};
}

Result<> Turn::check_ties(const spec::Worker& worker, NodeId supervisor) {
    for (const auto* names : {&worker.links, &worker.monitors}) {
        for (const std::string& name : *names) {
            const std::vector<NodeId> named = resolve_name(state_, supervisor, name);
            if (named.empty()) return no_such_child(state_, name);
            if (names == &worker.links && !is_linkable(node(named.front()))) return not_linkable(name);
        }
    }
    return {};
}

Result<> Turn::plan_add(const spec::ChildPtr& child, NodeId supervisor, Pending& pending) {
    const Node& parent = node(supervisor);
    if (!parent.spec->supervisor)
        return failure("{} is a worker; name a supervisor, such as root", parent.name);
    if (parent.spec->is_pool())
        return failure("{} is a pool; `supctl spawn` gives it an instance", parent.name);
    if (Result<> room = check_room(supervisor, 1); !room) return room;
    bool taken = !resolve_name(state_, supervisor, child->name).empty();
    spec::walk(*node(root_node).spec, [&](const spec::Child& other) { taken |= other.name == child->name; });
    if (taken) return failure("the tree has a child named {} already; choose another name", child->name);
    if (child->significant && rules(supervisor).auto_shutdown == spec::AutoShutdown::never) {
        return failure("{} has no auto_shutdown, so its children cannot be significant", parent.name);
    }
    if (Result<> tied = check_ties(*child->worker, supervisor); !tied) return tied;
    const NodeId id = create(child, supervisor, std::string{suffix_of(parent)});
    Node& n = node(id);
    n.added = true;
    ties_changed_ = brought_ties(id);
    if (child->autostart) append(pending, {{Task::Kind::start, {n.name}}, {Task::Kind::discard, {n.name}}});
    return {};
}

Result<> Turn::plan_remove(const std::vector<NodeId>& targets, Pending& pending) {
    for (const NodeId id : targets) {
        if (node(id).added || is_instance(state_, id)) continue;
        return failure("{} comes from the tree file; stop it, or take it out of the file and reload",
                       node(id).name);
    }
    for (const NodeId id : targets) node(id).doomed = true;
    return plan_stop(targets, pending);
}

Result<> Turn::plan_link(const std::vector<NodeId>& targets, bool linked) {
    if (targets.size() != 2) return failure("a link joins two different workers");
    for (const NodeId id : targets) {
        const Node& n = node(id);
        if (!is_linkable(n)) return not_linkable(n.name);
        if (!is_up(n) && linked)
            return failure("{} is {}; a link needs both to run", n.name, name_of(status_of(n)));
        if (!is_up(n)) return {};
    }
    state_.user_links[{targets[0], targets[1]}] = linked;
    state_.user_links[{targets[1], targets[0]}] = linked;
    return {};
}

Result<> Turn::plan_shutdown(const Command& command, Pending& pending) {
    Node& root = node(root_node);
    state_.shutting_down = true;
    cancel_start(root_node, "was not started, as supd is shutting down");
    if (root.phase == Phase::down) {
        if (!std::exchange(state_.over, true))
            actions_.emplace_back(TreeDown{{.why = ExitReason::by_shutdown}});
        return {};
    }
    if (is_up(root)) root.cause = pending.cause;
    if (command.force) kill(root_node, "is stopped by force");
    ask_to_stop(root_node, ExitReason::by_shutdown);
    return {};
}

}  // namespace supd::engine
