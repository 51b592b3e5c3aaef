#include "daemon.hpp"

#include <malloc.h>

#include "memory.hpp"
#include "supd/base/memory.hpp"
#include "supd/base/overloaded.hpp"
#include "supd/base/text.hpp"
#include "supd/daemon/run.hpp"
#include "supd/engine/policy.hpp"
#include "supd/process/leftovers.hpp"
#include "supd/report/why.hpp"
#include "terminal.hpp"
#include "tree_file.hpp"

namespace supd::daemon {
namespace {

// Ten thousand spawns take seconds, and requests, exits and output must not wait for them all.
constexpr Duration longest_batch = 5ms;

// For helpers, once supd has nothing else to wait for.
constexpr Duration longest_wait_at_exit = 5s;

}  // namespace

Daemon::Daemon(loop::Loop& loop, char** argv, Settings settings, spec::Tree tree, engine::Engine engine)
    : loop_(loop),
      argv_(argv),
      settings_(std::move(settings)),
      tree_(std::move(tree)),
      engine_(std::move(engine)),
      post_([this](const engine::Event& event) { post(event); }),
      processes_(settings_.daemon_id(), settings_.original_limit),
      logs_(loop, {.name_prefix = settings_.name_prefix,
                   .is_urgent =
                       [this](std::string_view name) {
                           const engine::NodeId id = engine::find(state(), name);
                           return id != engine::no_node && is_short_of_time(state(), id, loop::now());
                       }}),
      launcher_(settings_, tree_.daemon, logs_),
      helpers_(loop, processes_, [this] { next_batch_.schedule(); }),
      resources_(loop, settings_.daemon_id(), tree_.daemon.state_dir, logs_, [](const ResourceChange&) {}),
      workers_(loop, post_, logs_, launcher_, processes_, helpers_, resources_,
               [this] { requests_ && requests_->server().free_descriptor(); }),
      hooks_(post_, logs_, launcher_, helpers_, workers_),
      foreground_(post_, processes_),
      sd_notifier_(loop),
      next_batch_(loop, [this] { perform_actions(); }),
      tick_(loop, [this] { post(engine::Tick{}); }),
      exit_deadline_(loop, [this] { loop_.stop(); }) {}

Result<> Daemon::open_parts() {
    processes_.spawner.reserve_descriptors();
    configure_logs();
    return processes_.start_reaping(loop_, [this](const process::ReceivedSignal& received) {
        post(engine::Signalled{received.signal,
                               received.signal == SIGHUP && is_hang_up(received, settings_.had_terminal)});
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
            workers_,
            [this](engine::RequestId request, bool dry_run) { return reload(request, dry_run, false); },
            [this](control::ClientId client, bool wants_progress) { upgrade(client, wants_progress); }};
}

void Daemon::configure_logs() {
    logs_.configure(settings_.log_format.value_or(tree_.daemon.log_format), tree_.daemon.log_overflow);
}

Result<> Daemon::boot(std::optional<control::Listener> listener, const std::vector<std::string>& messages) {
    if (Result<> opened = open_parts(); !opened) return opened;
    if (Result<> divided = processes_.families.use_cgroups(tree_.daemon.cgroup); !divided) return divided;
    if (listener) {
        auto requests = RequestHandler::create(request_dependencies(), std::move(*listener));
        if (!requests) return requests.error();
        requests_ = std::move(*requests);
    }
    for (const std::string& message : messages) logs_.log(message);
    resources_.open_sockets(state());
    post(engine::Boot{settings_.command.empty() ? "" : settings_.command.front()});
    return {};
}

// The workers run on whatever fails here, so only the loss of signals is worth exiting for.
Result<> Daemon::resume(Snapshot snapshot) {
    if (Result<> opened = open_parts(); !opened) return opened;
    const auto log_error = [this](const auto& step) {
        if (!step) logs_.log("after the upgrade: " + step.error().message);
    };
    log_error(logs_.restore(snapshot.logs));
    resources_.restore(snapshot.resources);
    resources_.close_unused_sockets(state());
    history_ = std::move(snapshot.history);
    for (const SavedRun& run : snapshot.runs) log_error(workers_.restore(run, state()));
    if (snapshot.foreground.pid != 0) foreground_.restore(snapshot.foreground);
    processes_.restore(snapshot.families);
    auto requests = RequestHandler::restore(request_dependencies(), std::move(snapshot.server),
                                            std::move(snapshot.subscribers));
    log_error(requests);
    if (requests) requests_ = std::move(*requests);

    logs_.log(fmt::format("upgraded from {} to {}, with every worker still running", snapshot.release,
                          SUPD_VERSION));
    const std::string result = JsonWriter{}.begin_object().field("release", SUPD_VERSION).end_object().take();
    for (const control::ClientId client : snapshot.upgrade_clients) {
        if (requests_) requests_->server().reply(client, result);
    }
    wants_trim_ = true;
    post(engine::Tick{});
    processes_.reap();
    return {};
}

int Daemon::run() {
    wait_for_memory_when_short();
    loop_.run();
    while (!actions_.empty()) perform_actions();
    if (upgrade_) upgrade_->fail("it is shutting down");
    process::terminate_pid_namespace();
    log_failure();
    resources_.finish();
    logs_.finish();
    if (requests_) requests_->close();
    return finished_->status;
}

void Daemon::post(const engine::Event& event) {
    for (engine::Action& action : engine_.handle(loop::now(), event)) {
        // Log at once: queued behind a thousand spawns, the line would be seconds late.
        if (const auto* note = std::get_if<engine::Note>(&action)) {
            record(*note);
        } else {
            actions_.push_back(std::move(action));
        }
    }
    if (requests_) requests_->subscriptions().state_changed();
    next_batch_.schedule();
}

void Daemon::record(const engine::Note& note) {
    if (report::is_routine(note) && !(requests_ && requests_->subscriptions().wants_routine_events())) return;
    const report::WallTime now = std::chrono::system_clock::now();
    const report::Event event = report::event_of(note);
    if (!event.routine) logs_.log(event.message);
    history_.record(now, event);
    if (event.failure && event.pid != 0) {
        std::vector<std::string> lines;
        for (logs::Line& line : logs_.recent(event.name, report::History::output_lines))
            lines.push_back(std::move(line.message));
        history_.record_output(event, std::move(lines));
    }
    if (requests_) requests_->subscriptions().publish(now, event);
}

void Daemon::perform_actions() {
    const Time end_of_batch = loop::now() + longest_batch;
    while (!actions_.empty()) {
        const engine::Action action = std::move(actions_.front());
        actions_.pop_front();
        perform(action);
        if (loop::now() >= end_of_batch) break;
    }
    tick_.start_at(engine_.next_deadline());
    if (!actions_.empty()) return next_batch_.schedule();
    when_idle();
}

void Daemon::perform(const engine::Action& action) {
    using namespace engine;
    const Overloaded performer{[&](const Spawn& each) { spawn(each); },
                               [&](const RunStopCommand& each) { hooks_.perform(each); },
                               [&](const KillStopCommand& each) { hooks_.perform(each); },
                               [&](const Deliver& each) {
                                   const Node* recipient = node_of(state(), each.to.run);
                                   if (recipient == nullptr || !is_up(*recipient)) return;
                                   workers_.perform(each);
                                   hooks_.perform(each);
                               },
                               [&](const Forget& each) {
                                   resources_.drop(each.name);
                                   logs_.forget(each.name);
                                   sockets_may_be_unused_ = true;
                               },
                               [&](const SetAside& each) { resources_.set_aside(each.name); },
                               [&](const Accepted& each) {
                                   if (requests_) requests_->perform(each);
                               },
                               [&](const Reply& each) {
                                   close_unused_sockets();
                                   resources_.after_pending_work([this, each] {
                                       if (requests_) requests_->perform(each);
                                   });
                               },
                               [&](const StartForeground&) { start_foreground(); },
                               [&](const StopForeground&) {
                                   foreground_.signal(SIGTERM);
                                   foreground_.signal(SIGCONT);
                               },
                               [&](const SweepForeground&) { foreground_.sweep(); },
                               [&](const KillForeground&) { foreground_.kill(); },
                               [&](const SignalForeground& each) { foreground_.signal(each.signal); },
                               [&](const ReadTreeFile&) {
                                   const auto reloaded = reload(state().last_request + 1, false, true);
                                   if (!reloaded)
                                       logs_.log("got HUP, but cannot reload:\n" + reloaded.error().message);
                               },
                               [&](const SpecsChanged&) {
                                   resources_.close_unused_sockets(state());
                                   wants_trim_ = true;
                               },
                               [&](const TreeUp&) {
                                   sd_notifier_.notify("READY=1");
                                   wants_trim_ = true;
                               },
                               [&](const ShutdownRequested&) {
                                   sd_notifier_.notify("STOPPING=1");
                                   const bool is_supervisor_process = !settings_.name_prefix.empty();
                                   if (is_supervisor_process)
                                       sd_notifier_.keep_extending_timeout(supervisor_process_sweep_time);
                               },
                               [&](const Finished& each) { finished_ = each; },
                               [&](const Note& each) { record(each); },
                               [&](const auto& each) { workers_.perform(each); }};
    std::visit(performer, action);
}

void Daemon::spawn(const engine::Spawn& action) {
    const engine::Run run = action.subject.run;
    const engine::Node* node = node_of(state(), run);
    // It may have been asked to stop while this action waited in the queue.
    if (node == nullptr || node->state != engine::ChildState::starting) return post(engine::SpawnFailed{run});
    workers_.perform(action);
}

void Daemon::start_foreground() {
    logs_.flush();
    const Result<> started = foreground_.start(settings_.command, settings_.socket);
    if (started) return;
    logs_.log(started.error().message);
    post(ForegroundProcess::exit_of_failed_start(started.error()));
}

void Daemon::close_unused_sockets() {
    if (std::exchange(sockets_may_be_unused_, false)) resources_.close_unused_sockets(state());
}

void Daemon::when_idle() {
    close_unused_sockets();
    // A parsed file and a queue of starts take several times the memory of the tree that they leave.
    if (std::exchange(wants_trim_, false)) ::malloc_trim(0);
    if (upgrade_) upgrade_->consider();
    if (!finished_) return;
    if (helpers_.is_idle()) return loop_.stop();
    if (!exit_deadline_.is_running()) exit_deadline_.start(longest_wait_at_exit);
}

void Daemon::log_failure() {
    const engine::ExitInfo& root = state().root_exit;
    std::vector<std::string> reasons;
    if (is_failure(root)) {
        sd_notifier_.notify("STATUS=" + printable(root.detail));
        if (root.reason != engine::ExitReason::auto_shutdown) {
            logs_.log(join(report::why_text(state(), history_, engine::root_node, loop::now()), "\n"));
        }
        reasons.push_back("root " + describe(root));
    } else if (root.killed) {
        reasons.emplace_back("root had to be killed");
    }
    if (!finished_->unkillable.empty())
        reasons.push_back("KILL has not ended " + list_in_words(finished_->unkillable));
    if (!reasons.empty())
        logs_.log(fmt::format("exiting with status {}: {}", finished_->status, join(reasons, "; ")));
}

Result<std::string> Daemon::reload(engine::RequestId request, bool dry_run, bool by_signal) {
    if (is_shutting_down(state())) return failure("supd is shutting down");
    wants_trim_ = true;
    next_batch_.schedule();
    auto reloaded = catch_out_of_memory("read the tree file", [&] {
        return read_for_reload(settings_.file, *state().nodes[engine::root_node].spec, tree_.daemon);
    });
    if (!reloaded) return reloaded.error();
    if (dry_run) return reloaded->json;
    tree_ = std::move(reloaded->tree);
    configure_logs();
    post(engine::Command{request, engine::ReloadTree{tree_.root, reloaded->text, by_signal}});
    return reloaded->json;
}

void Daemon::upgrade(control::ClientId client, bool wants_progress) {
    if (!upgrade_) {
        upgrade_.emplace(Upgrade::Dependencies{loop_, state(), settings_.program, argv_, logs_, helpers_,
                                               requests_->server(), [this] { return is_quiet(); },
                                               [this] { return snapshot(); }});
    }
    upgrade_->request(client, wants_progress);
}

bool Daemon::is_quiet() const {
    return actions_.empty() && engine::is_quiet(state()) && helpers_.has_only_queries();
}

Snapshot Daemon::snapshot() {
    wants_trim_ = true;
    return {.release = SUPD_VERSION,
            .settings = settings_,
            .tree = tree_,
            .state = state(),
            .runs = workers_.save(),
            .families = processes_.save_except(helpers_),
            .resources = resources_.save(),
            .logs = logs_.save(),
            .history = history_,
            .server = requests_->server().save(),
            .subscribers = requests_->subscriptions().save(),
            .foreground = foreground_.save().value_or(Started{})};
}

}  // namespace supd::daemon
