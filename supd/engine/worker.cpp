#include <algorithm>

#include "supd/base/signals.hpp"
#include "turn.hpp"

namespace supd::engine {
namespace {

// A program that daemonizes does so as soon as it has read its configuration.
constexpr Duration time_to_daemonize = 5s;

}  // namespace

void Turn::on(const Spawned& event) {
    if (node_of(state_, event.run) == nullptr) return;
    const NodeId id = event.run.node;
    Node& n = node(id);
    n.pid = event.pid;
    if (n.phase != Phase::starting) return;
    const bool at_once = n.spec->worker->ready.kind == spec::Ready::Kind::exec;
    note(Note::Kind::starting, id, fmt::format("{} is starting (pid {})", n.name, n.pid)).routine = at_once;
    if (at_once) become_ready(id);
}

void Turn::on(const SpawnFailed& event) {
    if (node_of(state_, event.run) == nullptr) return;
    Node& n = node(event.run.node);
    if (n.phase == Phase::starting) {
        if (n.cause == 0) n.cause = new_cause();
        begin_stopping(event.run.node, ExitReason::not_run, event.message);
    } else if (n.end.why == ExitReason::start_timeout) {
        n.end.detail = event.message;
    }
    go_down(event.run.node);
}

void Turn::on(const BecameReady& event) {
    const Node* n = node_of(state_, event.run);
    if (n != nullptr && n->phase == Phase::starting) become_ready(event.run.node);
}

void Turn::on(const Exited& event) {
    if (node_of(state_, event.run) == nullptr) return;
    const NodeId id = event.run.node;
    Node& n = node(id);
    const bool by_itself = is_up(n);
    if (by_itself) {
        const ExitReason why = judge_exit(*n.spec, n.was_ready, event.code, event.signal);
        const bool is_step = n.spec->worker->ready.kind == spec::Ready::Kind::exit;
        const bool backgrounded = event.family_remains && event.code == 0 && event.signal == 0 && !is_step &&
                                  now_ - n.since < time_to_daemonize;
        // A failed start belongs to the story that called for the start.
        const bool opens_story = n.was_ready || (n.cause == 0 && why != ExitReason::finished);
        if (opens_story && n.pending_stop == ExitReason::none) n.cause = new_cause();
        begin_stopping(id, why);
        n.end.backgrounded = backgrounded;
    }
    n.end.main_exited = true;
    n.end.code = event.code;
    n.end.signal = event.signal;
    if (n.end.detail.empty()) n.end.detail = event.detail;
    if (!event.family_remains) return on(Swept{event.run});
    if (n.end.killed) {
        actions_.emplace_back(Kill{event.run});
    } else if (n.spec->shutdown.brutal_kill) {
        kill(id, "has ended");
    } else {
        if (by_itself) set_deadline(id, after(now_, n.spec->shutdown.timeout));
        // A sweep can be long, and the end is told only after it.
        const ExitInfo bare_exit{.why = ExitReason::crashed, .code = event.code, .signal = event.signal};
        const std::string opening =
            by_itself ? fmt::format("{} {} and", n.name, describe(bare_exit)) : n.name;
        note(Note::Kind::sweeping, id, fmt::format("{} left processes behind; sending them TERM", opening));
        actions_.emplace_back(Sweep{event.run});
    }
}

void Turn::on(const Swept& event) {
    const Node* n = node_of(state_, event.run);
    if (n == nullptr || n->phase != Phase::stopping || !n->end.main_exited) return;
    // A step's start is complete only now, with nothing of it left.
    if (n->end.why == ExitReason::finished && !n->was_ready) fulfil_start(event.run.node);
    go_down(event.run.node);
}

void Turn::on(const HealthFailed& event) {
    const Node* n = node_of(state_, event.run);
    if (n == nullptr || !is_up(*n) || n->pending_stop != ExitReason::none) return;
    node(event.run.node).cause = new_cause();
    note(Note::Kind::stopping, event.run.node,
         fmt::format("{} {}; stopping it", n->name, describe({.why = event.why, .detail = event.detail})));
    stop_failed_worker(event.run.node, event.why, event.detail);
}

void Turn::on(const ExtendTimeout& event) {
    const Node* n = node_of(state_, event.run);
    if (n == nullptr || n->phase == Phase::running || (n->phase == Phase::stopping && n->end.killed)) return;
    set_deadline(event.run.node, std::max(n->deadline, after(now_, event.time)));
}

void Turn::signal_worker(NodeId id) {
    const Node& n = node(id);
    if (n.spec->shutdown.brutal_kill) return kill(id, "has shutdown = \"brutal_kill\"");
    set_deadline(id, after(now_, n.spec->shutdown.timeout));
    if (was_asked_for(n.end.why)) {
        const spec::Worker& worker = *n.spec->worker;
        const std::string means =
            worker.stop_command.argv.empty() ? signal_name(worker.stop_signal) : "its stop_command";
        note(Note::Kind::stopping, id, fmt::format("stopping {} with {}", n.name, means)).routine =
            n.end.why == ExitReason::with_supervisor && rules(n.parent).is_parallel();
    }
    actions_.emplace_back(Stop{run_of(state_, id)});
}

void Turn::stop_failed_worker(NodeId id, ExitReason why, std::string detail) {
    begin_stopping(id, why, std::move(detail));
    signal_worker(id);
}

}  // namespace supd::engine
