#include "supd/snapshot/engine.hpp"

#include "supd/engine/consistency.hpp"

namespace supd::snapshot {

void fields(Archive& a, engine::ExitReason& why) {
    a.one_of(why, {"none", "finished", "crashed", "before_ready", "not_run", "start_timeout", "unhealthy",
                   "watchdog", "link", "gave_up", "start_failed", "auto_shutdown", "by_hand", "by_strategy",
                   "by_reload", "with_supervisor", "by_shutdown"});
}

void fields(Archive& a, engine::Phase& phase) {
    a.one_of(phase, {"down", "starting", "running", "stopping"});
}

void fields(Archive& a, engine::StartReason& due) { a.one_of(due, {"none", "first", "restart", "command"}); }

void fields(Archive& a, engine::Task::Kind& kind) {
    a.one_of(kind, {"stop", "halt", "start", "cascade", "discard", "retire", "graft"});
}

void fields(Archive& a, engine::Note::Kind& kind) {
    a.one_of(kind, {"starting", "ready", "stopping", "killing", "sweeping", "unkillable", "ended", "retrying",
                    "restarting", "left_down", "crash_loop", "giving_up", "unwinding", "auto_shutdown",
                    "commanded", "reloaded"});
}

void fields(Archive& a, engine::Run& run) {
    a("node", run.node);
    a("serial", run.serial);
}

void fields(Archive& a, engine::ExitInfo& end) {
    a("why", end.why);
    a("main_gone", end.main_exited);
    a("killed", end.killed);
    a("backgrounded", end.backgrounded);
    a("code", end.code);
    a("signal", end.signal);
    a("detail", end.detail);
}

void fields(Archive& a, engine::Note& note) {
    a("kind", note.kind);
    a("routine", note.routine);
    a("failure", note.failure);
    a("cause", note.cause);
    a("pid", note.pid);
    a("name", note.name);
    a("message", note.message);
    a("reason", note.reason);
}

void fields(Archive& a, engine::Node& node) {
    a("spec", node.spec);
    a("name", node.name);
    a("end", node.end);
    a("since", node.since);
    a("not_before", node.not_before);
    a("deadline", node.deadline);
    a("parent", node.parent);
    a("rank", node.rank);
    a("serial", node.serial);
    a("pid", node.pid);
    a("cause", node.cause);
    a("restarts", node.restarts);
    a("tries", node.tries);
    a("streak", node.streak);
    a("quick_ends", node.crash_loop_restarts);
    a("phase", node.phase);
    a("due", node.due);
    a("stop_due", node.pending_stop);
    node.in_order = a.flag("in_order", node.in_order);
    node.automatic = a.flag("automatic", node.automatic);
    node.was_ready = a.flag("was_ready", node.was_ready);
    node.asked = a.flag("asked", node.asked);
    node.death_waits = a.flag("death_waits", node.death_waits);
    node.held = a.flag("held", node.held);
    node.retired = a.flag("retired", node.retired);
    node.added = a.flag("added", node.added);
    node.doomed = a.flag("doomed", node.doomed);
    node.shelved = a.flag("shelved", node.shelved);
}

void fields(Archive& a, engine::Death& death) {
    a("child", death.child);
    a("at", death.at);
    a("restart", death.restart);
}

void fields(Archive& a, engine::Supervision& supervision) {
    a("children", supervision.children);
    a("to_stop", supervision.to_stop);
    a("to_start", supervision.to_start);
    a("deaths", supervision.deaths);
    a("restarts", supervision.restarts);
    a("ended_instances", supervision.ended_instances);
    a("active", supervision.active);
    a("first_starts", supervision.first_starts);
    a("next_rank", supervision.next_rank);
    a("last_id", supervision.last_id);
    a("first_failure", supervision.first_failure);
}

void fields(Archive& a, engine::Task& task) {
    a("kind", task.kind);
    a("names", task.names);
}

void fields(Archive& a, engine::Pending& pending) {
    a("tasks", pending.tasks);
    a("overtaken", pending.overtaken);
    a("errors", pending.errors);
    a("awaited", pending.awaited);
    a("cause", pending.cause);
    a("force", pending.force);
    a("halts_on_error", pending.halts_on_error);
}

void fields(Archive& a, engine::Waiter& waiter) {
    a("request", waiter.request);
    a("for_start", waiter.for_start);
}

void fields(Archive& a, engine::LinkEdge& tie) {
    a("listener", tie.listener);
    a("is_link", tie.is_link);
}

void fields(Archive& a, engine::State& state) {
    a("nodes", state.nodes);
    a("free_nodes", state.free_nodes);
    a("by_name", state.by_name);
    a("supervisions", state.supervisions);
    a("instance_args", state.instance_args);
    a("deadlines", state.deadlines);
    a("ties", state.ties);
    a("links_by_hand", state.user_links);
    a("owed_exits", state.pending_exit_messages);
    a("pending", state.pending);
    a("waiters", state.waiters);
    a("next_root", state.next_root);
    a("reloading", state.reloading);
    a("last_serial", state.last_serial);
    a("last_cause", state.last_cause);
    a("shutting_down", state.shutting_down);
    a("over", state.over);
    check_root(a, state.nodes.empty() ? nullptr : state.nodes.front().spec);
    if (state.next_root) check_root(a, state.next_root);
    if (!a.loading() || a.failed()) return;
    if (const Result<> sound = check_consistency(state); !sound) a.refuse(sound.error().message);
}

}  // namespace supd::snapshot
