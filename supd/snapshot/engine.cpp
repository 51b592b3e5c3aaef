#include "supd/snapshot/engine.hpp"

#include "supd/engine/consistency.hpp"
#include "supd/engine/query.hpp"

// The names in quotes are those of the released format, which differ from the engine's own. Each function
// takes its struct apart by a structured binding, so the build fails when a member is added and not saved.
namespace supd::snapshot {

using engine::ChildState;
using engine::Goal;

// The format has a child's state as a phase and four flags, and its goal as two flags.
SUPD_ENUM(Phase, down, starting, running, stopping);

namespace {

void state_fields(Archive& a, engine::Node& node) {
    const ChildState state = node.state;
    Phase phase = is_down(node)       ? Phase::down
                  : is_running(node)  ? Phase::running
                  : is_stopping(node) ? Phase::stopping
                                      : Phase::starting;
    bool requested = state == ChildState::stopping || (is_down(node) && was_requested(node.exit.reason));
    bool queued = state == ChildState::exit_queued;
    bool finished = state == ChildState::finished_instance;
    bool announced = state == ChildState::stop_announced;
    a("phase", phase);
    a("asked", requested);
    a("death_waits", queued);
    a("shelved", finished);
    a("stop_announced", announced);
    switch (phase) {
    case Phase::down:
        node.state = queued     ? ChildState::exit_queued
                     : finished ? ChildState::finished_instance
                                : ChildState::down;
        break;
    case Phase::starting: node.state = ChildState::starting; break;
    case Phase::running: node.state = announced ? ChildState::stop_announced : ChildState::running; break;
    case Phase::stopping: node.state = requested ? ChildState::stopping : ChildState::exiting; break;
    }
}

void goal_fields(Archive& a, Goal& goal) {
    bool stopped = goal != Goal::supervised;
    bool removed = goal == Goal::remove_when_down;
    a("held", stopped);
    a("doomed", removed);
    goal = removed ? Goal::remove_when_down : stopped ? Goal::stopped_by_user : Goal::supervised;
}

void pending_start_fields(Archive& a, engine::PendingStart& start) {
    auto& [not_before, tries, reason, in_order, counts_as_restart] = start;
    a("not_before", not_before);
    a("tries", tries);
    a("due", reason);
    a("in_order", in_order);
    a("automatic", counts_as_restart);
}

void tree_state_fields(Archive& a, engine::TreeState& tree) {
    using engine::TreeState;
    bool shutting_down = tree != TreeState::supervising;
    bool ended = tree >= TreeState::ended;
    bool finished = tree == TreeState::finished;
    a("shutting_down", shutting_down);
    a("over", ended);
    a("finished", finished);
    tree = finished        ? TreeState::finished
           : ended         ? TreeState::ended
           : shutting_down ? TreeState::shutting_down
                           : TreeState::supervising;
}

}  // namespace

void fields(Archive& a, engine::ExitReason& reason) {
    auto names = enum_names<engine::ExitReason>;
    names.at(static_cast<size_t>(engine::ExitReason::by_user)) = "by_hand";
    a.one_of(reason, std::span<const std::string_view>{names});
}

void fields(Archive& a, engine::ExitInfo& exit) {
    auto& [reason, main_exited, killed, unkillable, daemonized, was_immediate, oom_killed, code, signal,
           spawn_errno, detail] = exit;
    const auto flag = [&](std::string_view name, bool value) {  // a bit-field cannot be passed by reference
        a(name, value);
        return value;
    };
    a("why", reason);
    main_exited = flag("main_gone", main_exited);
    killed = flag("killed", killed);
    unkillable = flag("unkillable", unkillable);
    daemonized = flag("backgrounded", daemonized);
    was_immediate = flag("was_immediate", was_immediate);
    oom_killed = flag("oom_killed", oom_killed);
    a("code", code);
    a("signal", signal);
    a("spawn_errno", spawn_errno);
    a("detail", detail);
}

void fields(Archive& a, engine::Node& node) {
    auto& [spec, name, parent, rank, exit, since, deadline, ended, serial, pid, cause, restarts,
           failed_starts, backoff_restarts, crash_loop_restarts, state, was_ready, added_by_user, goal,
           awaits_reload, pending_stop, pending_start] = node;
    a("spec", spec);
    a("name", name);
    a("parent", parent);
    a("rank", rank);
    a("end", exit);
    a("since", since);
    a("deadline", deadline);
    a("ended", ended);
    a("serial", serial);
    a("pid", pid);
    a("cause", cause);
    a("restarts", restarts);
    a("failed_starts", failed_starts);
    a("streak", backoff_restarts);
    a("quick_ends", crash_loop_restarts);
    state_fields(a, node);
    a("was_ready", was_ready);
    a("added", added_by_user);
    goal_fields(a, goal);
    a("retired", awaits_reload);
    a("stop_due", pending_stop);
    pending_start_fields(a, pending_start);
}

void fields(Archive& a, engine::Supervision& supervision) {
    auto& [children, to_stop, to_start, exits, restarts, finished_instances, active, first_starts, next_rank,
           last_id, first_failure, failed_worker, scaled_to, unlisted_jobs] = supervision;
    a("children", children);
    a("to_stop", to_stop);
    a("to_start", to_start);
    a("deaths", exits);
    a("restarts", restarts);
    a("ended_instances", finished_instances);
    a("active", active);
    a("first_starts", first_starts);
    a("next_rank", next_rank);
    a("last_id", last_id);
    a("first_failure", first_failure);
    a("failed_worker", failed_worker);
    a("scaled_to", scaled_to);
    a("unlisted_jobs", unlisted_jobs);
}

void fields(Archive& a, engine::LinkEdge& edge) {
    auto& [recipient, is_link] = edge;
    a("listener", recipient);
    a("is_link", is_link);
}

void fields(Archive& a, engine::State& state) {
    auto& [nodes, free_nodes, by_name, supervisions, instance_args, instance_env, followed, deadlines,
           stop_commands, stop_announcements, hooks, handovers, min_uptimes, reload_commands, extra_instances,
           asked_for_at_boot, postponed, unkillable, jobs, watched_since, link_edges, user_links,
           pending_exit_messages, owners, commands, waiters, next_root, reloading, foreground, tree,
           root_exit, was_interrupted, interrupted_at, last_request, last_serial, last_cause] = state;
    a("nodes", nodes);
    a("free_nodes", free_nodes);
    a("by_name", by_name);
    a("supervisions", supervisions);
    a("instance_args", instance_args);
    a("instance_env", instance_env);
    a("followed", followed);
    a("deadlines", deadlines);
    a("stop_commands", stop_commands);
    a("stop_announcements", stop_announcements);
    a("hooks", hooks);
    a("handovers", handovers);
    a("min_uptimes", min_uptimes);
    a("reload_commands", reload_commands);
    a("extra_instances", extra_instances);
    a("asked_for_at_boot", asked_for_at_boot);
    a("postponed", postponed);
    a("unkillable", unkillable);
    a("jobs", jobs);
    a("watched_since", watched_since);
    a("ties", link_edges);
    a("links_by_hand", user_links);
    a("owed_exits", pending_exit_messages);
    a("owners", owners);
    a("pending", commands);
    a("waiters", waiters);
    a("next_root", next_root);
    a("reloading", reloading);
    a("foreground", foreground);
    tree_state_fields(a, tree);
    a("root_exit", root_exit);
    a("was_interrupted", was_interrupted);
    a("interrupted_at", interrupted_at);
    a("last_request", last_request);
    a("last_serial", last_serial);
    a("last_cause", last_cause);
    check_root(a, nodes.empty() ? nullptr : nodes.front().spec);
    if (next_root) check_root(a, next_root);
    if (!a.loading() || a.failed()) return;
    if (const Result<> sound = check_consistency(state); !sound) a.refuse(sound.error().message);
}

}  // namespace supd::snapshot
