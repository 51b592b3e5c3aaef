#include "daemon.hpp"

#include "detach.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/daemon/run.hpp"
#include "supd/engine/policy.hpp"
#include "supd/keeper/keeper.hpp"
#include "supd/process/leftovers.hpp"
#include "supd/process/strays.hpp"
#include "supd/protocol/socket.hpp"
#include "terminal.hpp"

namespace supd::daemon {
namespace {

void add_evidence(engine::Reply& reply, const report::History& history) {
    const report::Crash* crash = history.last_crash(reply.failed_worker);
    if (crash == nullptr) return;
    for (const std::string& line : report::evidence_of(*crash)) reply.message += "\n" + line;
}

}  // namespace

Daemon::Daemon(loop::Loop& loop, process::SharedState& shared, char** argv, Settings settings,
               spec::Tree tree, engine::Engine engine)
    : loop_(loop),
      shared_(shared),
      argv_(argv),
      settings_(std::move(settings)),
      tree_(std::move(tree)),
      engine_(std::move(engine)),
      post_([this](const engine::Event& event) { post(event); }),
      logs_(loop, {.name_prefix = settings_.name_prefix,
                   .is_urgent =
                       [this](std::string_view name) {
                           const engine::NodeId id = engine::find(state(), name);
                           return id != engine::no_node && is_short_of_time(state(), id, loop::now());
                       },
                   .modes_changed =
                       [this](uint32_t serial, uint32_t modes) {
                           journal_.record(record::TerminalModesChanged{serial, modes});
                       },
                   .is_init = settings_.keeper_pid == 1}),
      journal_(shared, logs_, [this] { next_batch_.schedule(); }),
      processes_(loop, shared, journal_, logs_, settings_),
      resources_(loop, settings_.daemon_id(), tree_.daemon.state_dir, logs_,
                 [this](const ResourceChange& change) { journal_.record(change); }),
      launcher_(settings_, tree_.daemon, {loop, logs_, resources_}),
      helpers_(loop, journal_, launcher_, processes_,
               {std::bind_front(&Daemon::hook_finished, this), [this] { next_batch_.schedule(); }}),
      messages_(journal_, logs_),
      workers_(
          loop, post_, state(), logs_, journal_, launcher_, processes_, helpers_, resources_, messages_,
          [this] { requests_ && requests_->server().free_descriptor(); }, [this] { report_notes(); }),
      timeouts_(loop, {post_, engine_, actions_, workers_, helpers_}),
      job_clock_(loop, {post_, state().jobs, [this] { processes_.reap(); }}),
      hooks_(loop, post_, logs_, helpers_, workers_, messages_, timeouts_),
      lifecycle_hooks_(
          loop, {post_, state(), logs_, history_, std::bind_front(&Daemon::keep_crash, this), helpers_}),
      reload_commands_(loop, post_, helpers_),
      watches_({loop, post_, state(), logs_, settings_, tree_.daemon}),
      foreground_(loop, post_, logs_, processes_, shared),
      alerts_({loop, logs_, journal_, helpers_, settings_, tree_.daemon, [this] { next_batch_.schedule(); }}),
      history_file_(loop, logs_, history_, std::bind_front(&Daemon::add_earlier_history, this)),
      pid_file_(loop, logs_, settings_.keeper_pid),
      reloader_({loop, post_, journal_, state(), settings_, logs_, tree_,
                 [this] { return workers_.env_file_digests(); }, [this] { follow_daemon_keys(); },
                 [this] {
                     wants_trim_ = true;
                     next_batch_.schedule();
                 }}),
      sd_notifier_(loop, shared, std::bind_front(&Daemon::status_line, this)),
      actions_(shared.actions_taken),
      next_batch_(loop, [this] { perform_actions(); }),
      exit_deadline_(loop, [this] { loop_.stop(); }) {}

Result<> Daemon::open_parts() {
    processes_.spawner.reserve_descriptors();
    processes_.spawner.set_default_directory(settings_.linked_directory);
    configure_logs();
    return processes_.start_reaping(
        std::bind_front(&Daemon::signalled, this), [this] { stop_without_keeper(); },
        [this] {
            if (!unreported_notes_.empty()) perform_actions();
        });
}

void Daemon::signalled(const process::ReceivedSignal& received) {
    const int signal = received.signal;
    if (const auto chosen = tree_.daemon.signals.find(signal); chosen != tree_.daemon.signals.end())
        return post(engine::Signalled{.signal = signal, .action = chosen->second});
    post(engine::Signalled{signal, signal == SIGHUP && is_hang_up(received, settings_)});
    // An image inherits the STOPSIGNAL of its base, and the container would then be killed with no word of
    // why.
    const bool is_ignored = settings_.command.empty() && signal != SIGHUP && signal != SIGCONT &&
                            !engine::is_shutdown_signal(signal);
    if (settings_.keeper_pid != 1 || !is_ignored || received.from_kernel || ignored_signals_[signal]) return;
    ignored_signals_.set(signal);
    logs_.log(fmt::format(
        "got {}, which supd ignores; if that was to stop the container, put STOPSIGNAL SIGTERM in "
        "its Dockerfile",
        signal_name(signal)));
}

void Daemon::guard_socket(control::SocketLock lock) {
    socket_lock_ = std::move(lock);
    if (protocol::is_abstract(settings_.socket)) return;
    socket_repair_.emplace(
        loop_, logs_, requests_->server().listener().state(), [this](control::Listener listener) {
            journal_.record(record::ListenerChanged{listener.state()});
            keeper::listen_as_keeper(shared_, listener.state().fd);
            const Result<> replaced = requests_->server().replace_listener(std::move(listener));
            if (!replaced) logs_.log("warning: supctl cannot reach this supd: " + replaced.error().message);
            requests_->socket_access().update();
        });
}

RequestHandler::Dependencies Daemon::request_dependencies() {
    return {loop_,
            post_,
            state(),
            history_,
            settings_,
            tree_,
            logs_,
            journal_,
            workers_,
            launcher_,
            reloader_,
            shared_.recoveries,
            [this] { next_batch_.schedule(); },
            [this](control::ClientId client, bool wants_progress) { upgrade(client, wants_progress); }};
}

void Daemon::configure_logs() {
    const spec::LogFormat format = settings_.log_format.value_or(tree_.daemon.log_format);
    logs_.configure(format, tree_.daemon.log_overflow);
    logs_.direct_own_lines(tree_.daemon);
    if (format == spec::LogFormat::pretty) logs_.expect_names(*tree_.root);
}

void Daemon::follow_daemon_keys() {
    configure_logs();
    history_file_.use(tree_.daemon.history_file);
    pid_file_.use(tree_.daemon.pid_file);
    watches_.specs_changed();
    if (requests_) requests_->socket_access().update();
}

Result<> Daemon::boot(std::optional<control::Listener> listener, control::SocketLock lock,
                      const std::vector<std::string>& messages) {
    if (Result<> opened = open_parts(); !opened) return opened;
    if (Result<> made = processes_.families.use_cgroups(tree_.daemon.cgroup); !made) return made;
    if (listener) {
        auto requests = RequestHandler::create(request_dependencies(), std::move(*listener));
        if (!requests) return requests.error();
        requests_ = std::move(*requests);
        guard_socket(std::move(lock));
    }
    for (const std::string& message : messages) logs_.log(message);
    resources_.open_sockets(state(), engine::left_out_by(state(), settings_.only));
    take_checkpoint();  // first, since the boot of an empty tree starts COMMAND at once
    follow_daemon_keys();
    history_file_.wait_until_read();
    pid_file_.wait();
    if (requests_) requests_->socket_access().wait_for_update();
    if (shared_.recoveries > 0)
        alerts_.raise_own_crash(describe_crash(shared_) + " before it had started anything");
    if (settings_.returns_at_boot) release_caller();
    post_boot();
    processes_.reap();
    return {};
}

void Daemon::post_boot() {
    brief_log_.begin_tree();
    cleared_logs_.clear_those_of_new_workers();
    post(engine::Boot{settings_.command.empty() ? "" : settings_.command.front(), settings_.only});
}

void Daemon::start_foreground() {
    foreground_.start(settings_.command, settings_.socket, tree_.daemon.env_file);
}

void Daemon::announce_tree_up() {
    sd_notifier_.notify("READY=1");
    release_caller();
}

void Daemon::release_caller() {
    if (settings_.detach_fd < 0) return;
    logs_.flush();
    let_caller_return(settings_.detach_fd);
}

void Daemon::announce_shutdown() {
    shutdown_began_ = std::min(shutdown_began_, loop::now());
    socket_repair_.reset();  // now, so that the exit need not wait for that
    watches_.stop();
    sd_notifier_.notify("STOPPING=1");
    const bool is_supervisor_process = !settings_.name_prefix.empty();
    if (is_supervisor_process) sd_notifier_.keep_extending_timeout(engine::supervisor_process_sweep_time);
}

int Daemon::run() {
    if (settings_.dev) reloader_.follow_edits();
    loop_.run();
    while (!actions_.empty()) perform_actions();
    if (upgrade_) upgrade_->fail("it is shutting down");
    alerts_.log_unsent();
    history_file_.finish();
    if (settings_.has_distinct_status && finished_->status == exit_usage) finished_->status = exit_failure;
    sd_notifier_.update_status();
    log_failure();
    // The supd above sweeps for a supervisor process, which would also find the others that are still
    // stopping.
    if (has_lost_keeper_ && settings_.name_prefix.empty())
        process::kill_leftovers(settings_.daemon_id(), process::SearchDepth::quick);
    resources_.finish();
    if (settings_.keeper_pid == 1) terminate_strays();
    logs_.finish();
    pid_file_.use("");
    pid_file_.wait();
    if (requests_) requests_->close();
    return shared_.is_past_crash_limit ? exit_failure : finished_->status;
}

void Daemon::post(const engine::Event& event) {
    job_clock_.check();
    report_notes();
    const Time now = last_event_ = loop::now();
    const report::WallTime wall_time = std::chrono::system_clock::now();
    std::vector<engine::Action> actions = engine_.handle(now, event);
    journal_.record(record::EventHandled{now, wall_time, event});
    take_notes(wall_time, now, actions);
    // Notes are reported at once, since behind a thousand spawns they would be seconds late. But a lone spawn
    // goes first if it is about to be performed, and they are then put into words while its child executes.
    const bool is_followed_by_actions = is_performing_ || std::holds_alternative<engine::Exited>(event);
    const bool is_spawn_first = is_followed_by_actions && actions_.empty() && actions.size() == 1 &&
                                std::holds_alternative<engine::Spawn>(actions.front());
    if (!is_spawn_first) report_notes();
    for (engine::Action& action : actions) {
        // Now, since a failed `add` or `spawn` has its worker forgotten before the reply is sent.
        if (auto* answer = std::get_if<engine::Reply>(&action)) add_evidence(*answer, history_);
        actions_.push(std::move(action));
    }
    if (requests_) requests_->subscriptions().waits().state_changed();
    if (requests_) requests_->server().begin_epoch(state().last_serial);
    sd_notifier_.update_status_soon();
    next_batch_.schedule();
}

void Daemon::hook_finished(const SavedHelper& hook, const Result<>& outcome, bool was_run) {
    if (hook.role == HelperRole::on_failure) return alerts_.finished(hook, outcome);
    const bool is_of_lifecycle = hook.role == HelperRole::before_start || hook.role == HelperRole::after_exit;
    is_of_lifecycle ? lifecycle_hooks_.finished(hook, outcome, was_run)
                    : hooks_.finished(hook, outcome, was_run);
}

// For a HUP, or for a client that a crash has cut off.
void Daemon::reload_unasked(const record::ReloadPending& reload, std::optional<spec::Selection> selection) {
    const char* failed = reload.restarts    ? "cannot restart the tree:\n"
                         : reload.by_signal ? "got HUP, but cannot reload:\n"
                                            : "cannot reload:\n";
    const auto on_read = [this, failed](const Result<std::string>& result) {
        if (!result) logs_.log(failed + result.error().message);
        return state().last_request + 1;
    };
    reloader_.request({.by_signal = reload.by_signal,
                       .rolling = reload.rolling,
                       .restarts = reload.restarts,
                       .on_read = on_read,
                       .selection = std::move(selection)});
}

// Whoever started supd believes that it has ended, and may start the next one on the same socket.
void Daemon::stop_without_keeper() {
    if (upgrade_) upgrade_->fail("it is shutting down");
    if (requests_) requests_->server().listener().leave_file_behind();
    stop_serving();
    has_lost_keeper_ = true;
    alerts_.raise_own_crash("the keeper was killed, so supd stops the tree");
    post(engine::Command{engine::no_request, engine::OwnShutdown{engine::ShutdownTrigger::keeper_died}});
}

void Daemon::stop_serving() {
    upgrade_.reset();
    if (requests_) requests_->close();
    socket_repair_.reset();
    socket_lock_ = {};
    requests_.reset();
}

void Daemon::terminate_strays() {
    const std::vector<pid_t> clients = requests_ ? requests_->recent_client_pids() : std::vector<pid_t>{};
    logs_.flush();
    stop_serving();
    process::let_clients_exit(clients);
    const Time now = loop::now();
    const Time deadline = after(std::min(shutdown_began_, now), tree_.daemon.shutdown_timeout);
    const Duration grace = std::min(process::time_for_strays, std::max(deadline, now) - now);
    process::terminate_strays(grace, [this](const std::string& message) {
        logs_.log(message);
        logs_.flush();
    });
    shared_.has_terminated_strays = true;
}

}  // namespace supd::daemon
