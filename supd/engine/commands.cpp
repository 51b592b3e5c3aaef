#include "commands.hpp"

#include <algorithm>

#include "link_edges.hpp"
#include "links.hpp"
#include "pools.hpp"
#include "queues.hpp"
#include "shutdown.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/spec/shared_probes.hpp"
#include "tasks.hpp"
#include "tree.hpp"
#include "unkillable.hpp"
#include "waiters.hpp"

namespace supd::engine::commands {
namespace {

// One command, while it is checked and given its tasks.
struct Draft {
    RequestId request = no_request;
    std::vector<NodeId> targets;  // the children that it names, in start order
    PendingCommand pending;
    std::string spawned_name;

    NodeId target() const { return targets.front(); }
};

bool is_linkable(const Node& node) { return node.spec->worker && !node.spec->is_supervisor_process(); }

Error not_linkable(const std::string& name) {
    return failure("{} is a supervisor, and links join workers; a monitor can watch it", name);
}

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

Result<> check_room(Context& ctx, NodeId supervisor, size_t more) {
    const Node& n = ctx.node(supervisor);
    if (!is_up(n)) return failure("{0} {1}; start {0} first", n.name, status_in_words(n));
    if (ctx.state.by_name.size() + more > bounds::children) {
        return failure("that would take the tree past its limit of {} children", bounds::children);
    }
    return {};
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

// A new child that fails to start leaves nothing behind.
void start_or_discard(PendingCommand& pending, const std::vector<std::string>& names) {
    pending.tasks.push_back({TaskKind::start, names});
    pending.tasks.push_back({TaskKind::discard, names});
}

// The goal changes at once, so that nothing restarts a child while it waits for its turn to stop.
void stop_all(Context& ctx, PendingCommand& pending, const std::vector<NodeId>& targets, Goal goal) {
    tasks::append(ctx, pending, TaskKind::stop, targets);
    for (const NodeId id : targets) {
        Node& n = ctx.node(id);
        n.goal = is_instance(ctx.state, id) ? Goal::remove_when_down : std::max(n.goal, goal);
        queues::cancel_start(ctx, id, "was stopped by hand before it was ready");
        queues::clear_exit(ctx, id);
    }
}

Result<> prepare_rolling_restart(Context& ctx, Draft& draft) {
    for (const NodeId pool : draft.targets) {
        const Node& p = ctx.node(pool);
        if (!p.spec->is_pool()) return failure("{} is not a pool; leave out --rolling", p.name);
        if (!is_up(p)) return failure("{} is not running; start it first", p.name);
        draft.pending.rolled_pools.push_back(p.name);
        draft.pending.tasks.push_back({TaskKind::roll, {p.name}});
        if (ctx.supervision(pool).active < 2) continue;
        spec::walk(*p.spec, [&](const spec::Child& child) {
            if (const auto shared = child.worker ? shared_probe_of(child) : std::nullopt)
                draft.pending.notices.push_back("warning: " + shared->warning);
        });
    }
    return {};
}

Result<> prepare_link(Context& ctx, const std::vector<NodeId>& targets, bool linked) {
    if (targets.size() != 2) return failure("a link joins two different workers");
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

// A supervisor that restarts does not bring these back.
void note_dormant_children(Context& ctx, NodeId top, Draft& draft) {
    walk(ctx.state, top, [&](NodeId id) {
        const Node& n = ctx.node(id);
        if (n.spec->autostart || !is_up(n) || n.added_by_user || !suffix_of(n).empty()) return;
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
        if (Result<> room = check_room(ctx, pool, nodes); !room) return room.error();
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

// There is one `prepare` for each kind of command. It makes every check before its first change.

Result<> prepare(Context& ctx, const request::Start&, Draft& draft) {
    if (Result<> startable = check_startable(ctx, draft.targets); !startable) return startable;
    const Result<std::set<NodeId>> created = fill_pools(ctx, draft.targets);
    if (!created) return created.error();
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
            if (id == target || !is_up(ctx.node(n.parent))) return;
            if (created->contains(id) || (n.goal == Goal::stopped_by_user && n.spec->autostart)) {
                add(TaskKind::start, id);
            } else if (needs_reviving(n)) {
                if (is_running(ctx.node(n.parent))) add(TaskKind::revive, id);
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
    stop_all(ctx, draft.pending, draft.targets, Goal::stopped_by_user);
    return {};
}

Result<> prepare(Context& ctx, const request::Restart& restart, Draft& draft) {
    if (Result<> startable = check_startable(ctx, draft.targets); !startable) return startable;
    if (restart.rolling) return prepare_rolling_restart(ctx, draft);
    Task cascade{TaskKind::cascade};
    std::vector<NodeId> alone;
    for (const NodeId id : draft.targets) {
        tasks::resume_supervision(ctx, id);
        const Node& n = ctx.node(id);
        // A supervisor above it is named too, and restarts it. An instance would not even outlive that.
        if (!alone.empty() && is_within(ctx.state, id, alone.back()) && n.spec->autostart) continue;
        if (restart.cascade && n.parent != no_node && is_up(ctx.node(n.parent)) &&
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

Result<> prepare(Context& ctx, const request::Spawn& spawn, Draft& draft) {
    const NodeId pool = draft.target();
    if (!ctx.node(pool).spec->is_pool()) {
        return failure("{} is not a pool (simple_one_for_one); `supctl add` gives other supervisors a child",
                       ctx.node(pool).name);
    }
    if (Result<> room = check_room(ctx, pool, spec::size_of(*ctx.rules(pool).children.front())); !room)
        return room;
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
               ctx.node(id).goal != Goal::remove_when_down;
    });
    const size_t missing = scale.count - std::min<size_t>(scale.count, live.size());
    if (Result<> room = check_room(ctx, pool, missing * spec::size_of(*ctx.rules(pool).children.front()));
        !room)
        return room;
    s.scaled_to = scale.count;
    s.unlisted_jobs = 0;
    while (!s.finished_instances.empty()) tree::remove(ctx, s.finished_instances.back());
    if (missing == 0) {
        stop_all(ctx, draft.pending, {live.begin() + scale.count, live.end()}, Goal::remove_when_down);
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
    if (Result<> room = check_room(ctx, supervisor, 1); !room) return room;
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
    link_edges::add(ctx.state, id);
    if (child.autostart) start_or_discard(draft.pending, {ctx.node(id).name});
    return {};
}

Result<> prepare(Context& ctx, const request::Remove&, Draft& draft) {
    const Node& n = ctx.node(draft.target());
    if (!n.added_by_user && !is_instance(ctx.state, draft.target())) {
        return failure("{} comes from the tree file; stop it, or take it out of the file and reload", n.name);
    }
    stop_all(ctx, draft.pending, draft.targets, Goal::remove_when_down);
    return {};
}

Result<> prepare(Context& ctx, const request::Link&, Draft& draft) {
    return prepare_link(ctx, draft.targets, true);
}

Result<> prepare(Context& ctx, const request::Unlink&, Draft& draft) {
    return prepare_link(ctx, draft.targets, false);
}

// A reload that is still stopping children is superseded: only the newest file counts.
Result<> prepare(Context& ctx, const ReloadTree& reload, Draft& draft) {
    State& state = ctx.state;
    if (state.next_root) {
        draft.pending.superseded = std::move(state.commands.extract(state.reloading).mapped().superseded);
        draft.pending.superseded.push_back(state.reloading);
        std::erase_if(state.waiters,
                      [&](const auto& each) { return each.second.request == state.reloading; });
    }
    state.next_root = reload.root;
    state.reloading = draft.request;
    draft.pending.tasks.push_back({TaskKind::apply_reload});
    return {};
}

template <typename Body>
request::Names names_in(const Body& body) {
    if constexpr (requires { body.names; }) return body.names;
    if constexpr (requires { body.name; }) return {body.name};
    if constexpr (requires { body.pool; }) return {body.pool};
    if constexpr (requires { body.supervisor; }) return {body.supervisor};
    return {};
}

Result<std::vector<NodeId>> look_up_all(const State& state, const request::Names& names) {
    std::vector<NodeId> ids;
    for (const std::string& name : names) {
        const Result<NodeId> id = look_up(state, name);
        if (!id) return id.error();
        ids.push_back(*id);
    }
    std::ranges::sort(ids, [&](NodeId a, NodeId b) { return starts_before(state, a, b); });
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    return ids;
}

void accept(Context& ctx, Draft draft) {
    ctx.emit(Accepted{draft.request, std::move(draft.spawned_name)});
    ctx.state.commands.emplace(draft.request, std::move(draft.pending));
    ctx.commands_to_advance.push_back(draft.request);
}

void shut_down(Context& ctx, const Command& command, bool force) {
    ctx.emit(ShutdownRequested{});
    if (shutdown::wait_for_foreground(ctx, command, force)) return;
    const Cause cause = ctx.new_cause();
    ctx.note(root_node, note::Commanded{command.body}).cause = cause;
    shutdown::stop_tree(ctx, cause, force);
    if (command.request == no_request) return;
    accept(ctx, {.request = command.request, .pending = {.cause = cause, .force = force}});
    unkillable::note_existing(ctx, command.request, root_node);
    if (!is_down(ctx.node(root_node))) waiters::add(ctx, command.request, root_node, WaitFor::down);
}

void handle_body(Context& ctx, const Command& command, const request::Shutdown& body) {
    shut_down(ctx, command, body.force);
}

void handle_body(Context& ctx, const Command& command, const OwnShutdown& body) {
    shut_down(ctx, command, body.force);
}

template <typename Body>
void handle_body(Context& ctx, const Command& command, const Body& body) {
    const auto refuse = [&](const Error& error, Reply::Outcome outcome = Reply::Outcome::failed) {
        ctx.emit(Reply{command.request, outcome, error.message});
    };
    Result<std::vector<NodeId>> targets = look_up_all(ctx.state, names_in(body));
    if (!targets) return refuse(targets.error(), Reply::Outcome::no_such_name);
    Draft draft{command.request, std::move(*targets), {.cause = ctx.new_cause()}};
    if (is_shutting_down(ctx.state) && !std::is_same_v<Body, request::Stop>)
        return refuse(failure("supd is shutting down"));

    // The command's note must come before those of its effects, so it is written now and taken back on a
    // refusal.
    const size_t earlier_actions = ctx.actions.size();
    ctx.note(draft.targets.empty() ? root_node : draft.target(), note::Commanded{command.body}).cause =
        draft.pending.cause;
    const Result<> prepared = prepare(ctx, body, draft);
    if (prepared) return accept(ctx, std::move(draft));
    ctx.actions.resize(earlier_actions);
    refuse(prepared.error());
}

}  // namespace

void handle(Context& ctx, const Command& command) {
    ctx.state.last_request = std::max(ctx.state.last_request, command.request);
    std::visit([&](const auto& body) { handle_body(ctx, command, body); }, command.body);
}

}  // namespace supd::engine::commands
