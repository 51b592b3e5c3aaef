#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "alerts.hpp"
#include "brief_log.hpp"
#include "cleared_logs.hpp"
#include "foreground.hpp"
#include "history_file.hpp"
#include "hooks.hpp"
#include "job_clock.hpp"
#include "lifecycle_hooks.hpp"
#include "own_pid_file.hpp"
#include "recovery.hpp"
#include "reload_commands.hpp"
#include "request_handler.hpp"
#include "sd_notifier.hpp"
#include "socket_repair.hpp"
#include "supd/control/socket_lock.hpp"
#include "supd/engine/engine.hpp"
#include "upgrade.hpp"
#include "worker_watches.hpp"

namespace supd::daemon {

// Owns the engine and the other parts. The parts post events; the engine answers each with actions, which
// wait in a queue and are then handed to the part that performs them.
class Daemon {
public:
    Daemon(loop::Loop& loop, process::SharedState& shared, char** argv, Settings settings, spec::Tree tree,
           engine::Engine engine);

    // One of these, and then `run`.
    Result<> boot(std::optional<control::Listener> listener, control::SocketLock lock,
                  const std::vector<std::string>& messages);
    Result<> resume_after_upgrade(Snapshot& snapshot);
    Result<> resume_after_crash(Snapshot& snapshot, Interrupted& interrupted);

    // Gives supd's exit status.
    int run();

private:
    struct TakenNote {
        report::WallTime wall_time;
        Time now{};
        engine::Note note;
    };

    Result<> open_parts();
    RequestHandler::Dependencies request_dependencies();
    void guard_socket(control::SocketLock lock);
    void stop_serving();
    void signalled(const process::ReceivedSignal& received);
    void terminate_strays();
    void configure_logs();
    void follow_daemon_keys();
    void post_boot();
    void start_foreground();
    void announce_tree_up();
    void release_caller();
    void announce_shutdown();

    void post(const engine::Event& event);
    void hook_finished(const SavedHelper& hook, const Result<>& outcome, bool was_run);
    void reload_unasked(const record::ReloadPending& reload, std::optional<spec::Selection> selection = {});
    void stop_without_keeper();

    // In actions.cpp
    void perform_actions();
    void perform_next_action();
    void perform(const engine::Action& action);
    void spawn(const engine::Spawn& action);
    void reply(const engine::Reply& reply);
    void close_unused_sockets();
    void when_idle();

    // In reporting.cpp
    void take_notes(report::WallTime wall_time, Time now, std::vector<engine::Action>& actions);
    void report_notes();
    void log_note(report::WallTime wall_time, Time now, const engine::Note& note);
    void record_crash(report::WallTime wall_time, Time now, const engine::Note& note);
    void keep_crash(report::Crash crash);
    void log_failure();
    std::string status_line() const;

    // In continuity.cpp
    void upgrade(control::ClientId client, bool wants_progress);
    bool can_take_snapshot() const;
    Snapshot supervision_state() const;
    void take_checkpoint();
    void keep_journal_short();
    Snapshot upgrade_snapshot();
    void log_recovery();
    void add_earlier_history(report::History earlier);
    void restore_parts(Snapshot& snapshot);
    void resume_work(const Snapshot& snapshot);
    void redo_lost_starts();
    void stop_instances_without_caller();

    const engine::State& state() const { return engine_.state(); }

    loop::Loop& loop_;
    process::SharedState& shared_;
    char** argv_;
    Settings settings_;
    spec::Tree tree_;
    engine::Engine engine_;
    PostEvent post_;
    report::History history_;

    logs::Logs logs_;
    ClearedLogs cleared_logs_{state(), logs_};
    BriefLog brief_log_;
    JournalFiles journal_;
    Processes processes_;
    WorkerResources resources_;
    Launcher launcher_;
    HelperProcesses helpers_;
    MessageQueues messages_;
    Workers workers_;
    Timeouts timeouts_;
    JobClock job_clock_;
    Hooks hooks_;
    LifecycleHooks lifecycle_hooks_;
    ReloadCommands reload_commands_;
    WorkerWatches watches_;
    ForegroundProcess foreground_;
    Alerts alerts_;
    HistoryFile history_file_;
    OwnPidFile pid_file_;
    Reloader reloader_;
    std::unique_ptr<RequestHandler> requests_;  // null with no socket
    control::SocketLock socket_lock_;           // released before a client sees its connection close
    std::optional<SocketRepair> socket_repair_;
    std::optional<Upgrade> upgrade_;
    SdNotifier sd_notifier_;

    journal::ActionQueue actions_;
    std::vector<TakenNote> unreported_notes_;
    bool is_performing_ = false;
    size_t held_replies_ = 0;
    loop::Deferred next_batch_;
    loop::Timer checkpoint_timer_{loop_, [this] { next_batch_.schedule(); }};
    bool sockets_may_be_unused_ = false;
    bool wants_trim_ = false;
    bool has_lost_keeper_ = false;
    std::bitset<NSIG> ignored_signals_;  // those that have been logged
    Time last_event_{};
    Time shutdown_began_ = never;
    std::optional<engine::Finished> finished_;
    loop::Timer exit_deadline_;
};

}  // namespace supd::daemon
