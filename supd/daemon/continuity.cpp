// How one daemon leaves off and the next carries on, after an upgrade or after a crash.

#include "daemon.hpp"
#include "supd/base/text.hpp"

namespace supd::daemon {

void Daemon::upgrade(control::ClientId client, bool wants_progress) {
    if (!upgrade_) {
        upgrade_.emplace(Upgrade::Dependencies{
            loop_, shared_, state(), settings_.program, argv_, logs_, helpers_, requests_->server(),
            [this] { return can_take_snapshot(); }, [this] { return upgrade_snapshot(); }});
    }
    upgrade_->request(client, wants_progress);
}

// The tree can be in any state. What a snapshot cannot hold is work that is between two of these parts.
bool Daemon::can_take_snapshot() const {
    return actions_.has_only_spawns() && held_replies_ == 0 && reloader_.is_idle() &&
           !requests_->is_parsing();
}

Snapshot Daemon::supervision_state() const {
    return {.release = SUPD_VERSION,
            .settings = settings_,
            .tree = tree_,
            .state = state(),
            .runs = workers_.save(),
            .families = processes_.families.save(),
            .resources = resources_.save(),
            .history = history_,
            .foreground = foreground_.save().value_or(Started{}),
            .helpers = helpers_.save(),
            .messages = messages_.save(),
            .needs_keeper = true,
            .alerts = alerts_.save()};
}

void Daemon::take_checkpoint() {
    Snapshot checkpoint = supervision_state();
    checkpoint.logs = logs_.describe_all();
    if (requests_) checkpoint.requests.server.listener = requests_->server().listener().state();
    journal_.checkpoint(checkpoint, reloader_.pending());
    wants_trim_ = true;
}

// A checkpoint of a large tree takes milliseconds, so it waits for a burst of events to end if it can.
void Daemon::keep_journal_short() {
    constexpr Duration pause_after_burst = 20ms;
    if (!journal_.wants_checkpoint() || !journal::can_take_checkpoint(state(), actions_)) return;
    const Time due = last_event_ + pause_after_burst;
    if (journal_.needs_checkpoint() || loop::now() >= due) return take_checkpoint();
    if (!checkpoint_timer_.is_running()) checkpoint_timer_.start_at(due);
}

Snapshot Daemon::upgrade_snapshot() {
    report_notes();
    Snapshot snapshot = supervision_state();
    snapshot.logs = logs_.save();
    snapshot.requests = requests_->save();
    wants_trim_ = true;
    return snapshot;
}

// The workers run on whatever fails here, so only the loss of signals is worth exiting for.
Result<> Daemon::resume_after_upgrade(Snapshot& snapshot) {
    if (Result<> opened = open_parts(); !opened) return opened;
    const bool is_old_binary = !shared_.is_new_binary;
    if (const Result<> restored = logs_.restore(snapshot.logs); !restored)
        logs_.log("after the upgrade: " + restored.error().message);
    restore_parts(snapshot);
    take_checkpoint();
    ::close(std::exchange(shared_.snapshot_fd, 0));
    shared_.is_new_binary = false;

    if (!is_old_binary && shared_.last_crash.pid != 0) log_recovery();
    const bool has_crashed = shared_.upgrade_errno == 0;
    errno = std::exchange(shared_.upgrade_errno, 0);
    const std::string cause =
        errno != 0 ? errno_error("cannot run {}", settings_.program).message : describe_crash(shared_);
    logs_.log(is_old_binary ? upgrade_failure(cause)
                            : fmt::format("upgraded from {} to {}, with every worker still running",
                                          snapshot.release, SUPD_VERSION),
              {is_old_binary ? logs::Level::error : logs::Level::info});
    if (is_old_binary && has_crashed) alerts_.raise_own_crash(upgrade_failure(cause));
    const std::string result = JsonWriter{}.begin_object().field("release", SUPD_VERSION).end_object().take();
    for (const control::ClientId client :
         requests_ ? snapshot.upgrade_clients : std::vector<control::ClientId>{}) {
        control::Server& server = requests_->server();
        is_old_binary ? server.fail(client, protocol::ErrorCode::failed, upgrade_failure(cause))
                      : server.reply(client, result);
    }
    resume_work(snapshot);
    return {};
}

Result<> Daemon::resume_after_crash(Snapshot& snapshot, Interrupted& interrupted) {
    if (Result<> opened = open_parts(); !opened) return opened;
    journal_.continue_at(interrupted.checkpoint_size, interrupted.journal_size);
    if (interrupted.unrecorded_clone) journal_.record(*interrupted.unrecorded_clone);
    actions_ = std::move(interrupted.actions);
    finished_ = std::move(interrupted.finished);
    logs_.recover(snapshot.logs);
    restore_parts(snapshot);

    for (const report::HistoryEntry& each : interrupted.unrecorded_alerts)
        alerts_.raise(report::alert_of(state(), history_, each.time, each.event, loop::now()));
    log_recovery();
    if (settings_.returns_at_boot) release_caller();
    if (is_shutting_down(state())) {
        announce_shutdown();
    } else if (is_running(state().nodes[engine::root_node])) {
        announce_tree_up();
    }
    if (interrupted.reload.is_pending) reload_unasked(interrupted.reload);
    for (const spec::Selection& selection : interrupted.reload.selections) reload_unasked({}, selection);
    resume_work(snapshot);
    return {};
}

void Daemon::log_recovery() {
    const std::string message =
        "recovered from a crash, with every worker as it was: " + describe_crash(shared_);
    alerts_.raise_own_crash(
        shared_.is_past_crash_limit ? message + "; that is too many, so supd stops the tree" : message);
    logs_.log(message, {logs::Level::error, "supd_crashed"});
    shared_.crash_message.assign("");
}

void Daemon::add_earlier_history(report::History earlier) {
    journal_.record(record::EarlierHistory{earlier});
    history_.add_earlier(std::move(earlier));
}

// It posts no event, so a crash in here leaves the snapshot or the journal as good as it was.
void Daemon::restore_parts(Snapshot& snapshot) {
    const auto log_error = [this](const auto& step) {
        if (!step) logs_.log("cannot take over everything from the last daemon: " + step.error().message);
    };
    resources_.restore(snapshot.resources);
    history_ = std::move(snapshot.history);
    alerts_.restore(std::move(snapshot.alerts), snapshot.helpers);
    messages_.restore(std::move(snapshot.messages));
    for (const SavedRun& run : snapshot.runs) log_error(workers_.restore(run));
    for (const SavedHelper& helper : snapshot.helpers) helpers_.restore(helper);
    if (snapshot.foreground.pid != 0)
        foreground_.restore(snapshot.foreground,
                            state().foreground.state != engine::ForegroundState::sweeping);
    processes_.restore(snapshot.families);
    if (snapshot.requests.server.listener.fd < 0) return;
    auto requests = RequestHandler::restore(request_dependencies(), std::move(snapshot.requests));
    log_error(requests);
    if (!requests) return;
    requests_ = std::move(*requests);
    Result<control::SocketLock> lock =
        control::SocketLock::take(settings_.socket, settings_.file, settings_.is_socket_listed);
    guard_socket(lock ? std::move(*lock) : control::SocketLock{});
}

void Daemon::resume_work(const Snapshot& snapshot) {
    // First, or the spawns that the events below ask for would be queued twice.
    actions_.queue_missing_spawns(state(), [this](engine::Run run) { return workers_.has_process(run); });
    follow_daemon_keys();
    redo_lost_starts();
    if (state().last_serial == 0) post_boot();  // the crash came between the first checkpoint and the boot
    cleared_logs_.resume();
    resources_.close_unused_sockets(state());
    for (const SavedRun& run : snapshot.runs) workers_.resume(run);
    processes_.reap();

    // Only now, so that no KILL goes to a pid that has been reaped.
    helpers_.cancel_unwanted(state());
    helpers_.resume_limits(state());
    for (const SavedRun& run : snapshot.runs) {
        const engine::Node* node = node_of(state(), run.run);
        if (node == nullptr || node->exit.killed) workers_.perform(engine::Kill{run.run});
    }
    if (state().foreground.killed) foreground_.kill();
    hooks_.resume();
    lifecycle_hooks_.resume(actions_);
    reload_commands_.resume(state());
    timeouts_.resume();
    stop_instances_without_caller();

    if (shared_.is_past_crash_limit)
        post(engine::Command{engine::no_request, engine::OwnShutdown{engine::ShutdownTrigger::crash_limit}});
    wants_trim_ = true;
    next_batch_.schedule();
}

// A crash closes every connection.
void Daemon::stop_instances_without_caller() {
    for (const auto& [id, request] : std::map{state().followed}) {
        if (!requests_ || !requests_->followed_spawns().has(request)) post(engine::CallerLeft{request});
    }
}

// A stop command or COMMAND that is due has a process, or its action is still in the queue, or it was lost
// between the two.
void Daemon::redo_lost_starts() {
    std::set<engine::Run> queued_stop_commands;
    bool foreground_is_queued = false;
    for (const engine::Action& action : actions_.others()) {
        if (const auto* stop = std::get_if<engine::RunStopCommand>(&action))
            queued_stop_commands.insert(stop->subject.run);
        foreground_is_queued |= std::holds_alternative<engine::StartForeground>(action);
    }
    for (const auto& [id, command] : state().stop_commands) {
        const engine::Run run = run_of(state(), id);
        if (command.exit || helpers_.has_hook(run, HelperRole::stop_command) ||
            queued_stop_commands.contains(run))
            continue;
        hooks_.perform(engine::RunStopCommand{subject_of(state(), id)});
    }
    if (has_processes(state().foreground) && !foreground_.save() && !foreground_is_queued) start_foreground();
}

}  // namespace supd::daemon
