// How the engine's actions reach the parts that perform them.

#include <malloc.h>

#include "daemon.hpp"
#include "supd/base/overloaded.hpp"
#include "supd/keeper/keeper.hpp"

namespace supd::daemon {
namespace {

// For helpers, once supd has nothing else to wait for.
constexpr Duration longest_wait_at_exit = 5s;
constexpr Duration longest_wait_for_alerts = 10s;

// A crash in the middle of such an action repeats it. It loses any other, which is better than two signals.
bool is_repeatable(const engine::Action& action) {
    using namespace engine;
    return std::holds_alternative<Forget>(action) || std::holds_alternative<SetAside>(action) ||
           std::holds_alternative<Sweep>(action) || std::holds_alternative<SweepForeground>(action) ||
           std::holds_alternative<ReadTreeFile>(action) || std::holds_alternative<ReopenLogs>(action);
}

}  // namespace

void Daemon::perform_actions() {
    // Ten thousand spawns take seconds, and requests, exits and output must not wait for them all.
    const Time end_of_batch = loop::now() + loop::longest_batch;
    is_performing_ = true;
    do {
        // The next child is made while the last few are still on their way to their exec, on other CPUs.
        const bool is_spawn_next = !actions_.empty() && actions_.has_only_spawns();
        if (!(is_spawn_next && processes_.has_room_to_overlap()) && processes_.wait_for_oldest_spawn())
            continue;
        if (actions_.empty()) break;
        perform_next_action();
        report_notes();
    } while (loop::now() < end_of_batch);
    while (processes_.wait_for_oldest_spawn()) {
    }
    is_performing_ = false;
    report_notes();
    keep_journal_short();
    if (upgrade_) upgrade_->proceed_soon();
    timeouts_.update();
    job_clock_.update();
    if (!actions_.empty()) return next_batch_.schedule();
    when_idle();
}

void Daemon::perform_next_action() {
    const engine::Action action = actions_.pop();
    if (!is_repeatable(action)) shared_.actions_taken = actions_.taken();
    perform(action);
    shared_.actions_taken = actions_.taken();
}

void Daemon::perform(const engine::Action& action) {
    using namespace engine;
    const Overloaded performer{
        [&](const Spawn& each) { spawn(each); },
        [&](const Stop& each) {
            workers_.perform(each);
            // With a stop command, the signal is only a second try within the same
            // time.
            if (each.subject.worker().stop_command.argv.empty()) timeouts_.stop_began(each.subject.run);
        },
        [&](const RunStopCommand& each) { hooks_.perform(each); },
        [&](const KillStopCommand& each) { hooks_.perform(each); },
        [&](const RunHook& each) {
            if (each.kind == HookKind::before_start) watches_.worker_starts(each.subject.run);
            lifecycle_hooks_.perform(each);
        },
        [&](const StopHook& each) { lifecycle_hooks_.perform(each); },
        [&](const KillHook& each) { lifecycle_hooks_.perform(each); },
        [&](const RunReloadCommand& each) { reload_commands_.perform(each); },
        [&](const KillReloadCommand& each) { reload_commands_.perform(each); },
        [&](const Deliver& each) {
            const Node* recipient = node_of(state(), each.to.run);
            if (recipient == nullptr || (!is_up(*recipient) && !each.even_if_stopping)) return;
            workers_.perform(each);
            hooks_.perform(each);
        },
        [&](const Forget& each) {
            resources_.drop(each.name);
            logs_.forget(each.name);
            cleared_logs_.forget(each.name);
            watches_.forget(each.name);
            if (history_.last_crash(each.name) != nullptr) {
                journal_.record(record::CrashForgotten{each.name});
                history_file_.forget_crash(each.name);
            }
            history_.forget_crash(each.name);
            sockets_may_be_unused_ = true;
        },
        [&](const SetAside& each) { resources_.set_aside(each.name); },
        [&](const Accepted& each) {
            if (requests_) requests_->perform(each);
        },
        [&](const Reply& each) { reply(each); },
        [&](const FollowedEnded& each) {
            if (requests_) requests_->followed_spawns().perform(each);
        },
        [&](const StartForeground&) { start_foreground(); },
        [&](const StopForeground&) {
            foreground_.signal(SIGTERM);
            foreground_.signal(SIGCONT);
        },
        [&](const SweepForeground&) { foreground_.sweep(); },
        [&](const KillForeground&) { foreground_.kill(); },
        [&](const SignalForeground& each) { foreground_.signal(each.signal); },
        [&](const ReadTreeFile& each) { reload_unasked({.by_signal = true, .restarts = each.restarts}); },
        [&](const ReopenLogs&) { logs_.reopen_files(); },
        [&](const SpecsChanged&) {
            resources_.specs_changed(state());
            cleared_logs_.clear_those_of_new_workers();
            watches_.specs_changed();
            wants_trim_ = true;
        },
        [&](const TreeUp&) {
            announce_tree_up();
            sd_notifier_.update_status();
            wants_trim_ = true;
        },
        [&](const ShutdownRequested&) { announce_shutdown(); },
        [&](const Finished& each) { finished_ = each; },
        [&](const Note&) {},
        [&](const auto& each) { workers_.perform(each); }};
    std::visit(performer, action);
}

void Daemon::spawn(const engine::Spawn& action) {
    const engine::Run run = action.subject.run;
    // The orphans of a keeper that has died cannot be seen, so some of the worker's last run may be alive.
    if (keeper::has_died(shared_)) {
        processes_.reap();  // which begins the shutdown
        return post(engine::SpawnFailed{run, "the keeper was killed"});
    }
    watches_.worker_starts(run);
    if (journal::is_cancelled(state(), action)) return post(engine::SpawnFailed{run});
    workers_.perform(action);
}

// Whoever has removed a worker expects its socket file to be gone by the reply, and whoever has
// reloaded expects the new read_group to hold.
void Daemon::reply(const engine::Reply& reply) {
    close_unused_sockets();
    ++held_replies_;
    const auto send = [this, reply] {
        --held_replies_;
        if (requests_) requests_->perform(reply);
        if (upgrade_) upgrade_->proceed_soon();
    };
    resources_.after_pending_work(
        [this, send] { requests_ ? requests_->socket_access().after_update(send) : send(); });
}

void Daemon::close_unused_sockets() {
    if (std::exchange(sockets_may_be_unused_, false)) resources_.close_unused_sockets(state());
}

void Daemon::when_idle() {
    close_unused_sockets();
    // A parsed file and a queue of starts take several times the memory of the tree that they leave.
    if (std::exchange(wants_trim_, false)) {
        if (actions_.empty()) actions_ = journal::ActionQueue{actions_.taken()};
        ::malloc_trim(0);
    }
    if (!finished_) return;
    if (helpers_.is_idle() && alerts_.is_idle()) return loop_.stop();
    if (!exit_deadline_.is_running())
        exit_deadline_.start(alerts_.is_idle() ? longest_wait_at_exit : longest_wait_for_alerts);
}

}  // namespace supd::daemon
