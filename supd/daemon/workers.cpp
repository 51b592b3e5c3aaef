#include "workers.hpp"

#include <algorithm>

#include "supd/engine/policy.hpp"
#include "supd/engine/query.hpp"

namespace supd::daemon {
namespace {

int first_free_descriptor(const process::Launch& launch) {
    int number = STDERR_FILENO + 1;
    while (std::ranges::count(launch.descriptors, number, &process::FdMapping::child) > 0) ++number;
    return number;
}

}  // namespace

Workers::Workers(loop::Loop& loop, PostEvent post, const engine::State& state, logs::Logs& logs,
                 JournalFiles& journal, Launcher& launcher, Processes& processes, HelperProcesses& helpers,
                 WorkerResources& resources, MessageQueues& messages, loop::Callback out_of_descriptors,
                 loop::Callback before_new_output)
    : monitor_uses_{loop, post, logs, journal, helpers, processes, resources.store},
      post_(std::move(post)),
      state_(state),
      logs_(logs),
      launcher_(launcher),
      processes_(processes),
      resources_(resources),
      messages_(messages),
      out_of_descriptors_(std::move(out_of_descriptors)),
      before_new_output_(std::move(before_new_output)),
      main_finder_(loop, post_, state, processes, [this](engine::Run run) { main_replaced(run); }),
      spawn_order_(loop) {
    processes.families.use_output_pipes(std::bind_front(&Workers::slot_of_pipe, this));
}

Workers::~Workers() { processes_.families.use_output_pipes(nullptr); }

Workers::LiveRun* Workers::find(engine::Run run) {
    return run.node < runs_.size() && runs_[run.node].serial == run.serial && run.serial != 0
               ? &runs_[run.node]
               : nullptr;
}

Workers::LiveRun& Workers::entry_of(engine::NodeId id) {
    if (id >= runs_.size()) runs_.resize(id + 1);
    return runs_[id];
}

HealthMonitor& Workers::add_monitor(LiveRun& live, const engine::Subject& subject) {
    HealthMonitor& monitor =
        *(live.ensure_extras().monitor = std::make_unique<HealthMonitor>(monitor_uses_, subject));
    monitor.spawned({live.slot, subject.pid});
    monitor.pause_checks(live.extras->has_paused_checks);
    return monitor;
}

void Workers::add_message_pipe(LiveRun& live, engine::Run run, UniqueFd pipe) {
    live.ensure_extras().messages = std::make_unique<MessagePipe>(
        monitor_uses_.loop, messages_, run, std::move(pipe), [this](const engine::Subject& to) {
            if (const int number = to.worker().on_down.signal) std::ignore = signal(to.run, number);
        });
}

void Workers::perform(const engine::Spawn& action) {
    const engine::Subject& subject = action.subject;
    const bool is_ordered = SpawnOrder::applies_to(state_, subject.run.node);
    if (!Preparation::is_needed(*subject.spec, Preparation::Scope::resources) &&
        (!is_ordered || spawn_order_.is_empty())) {
        Result<process::Launch> launch = launcher_.for_worker(action);
        if (launch) launch->may_overlap = true;
        return start(subject, std::move(launch));
    }
    if (is_ordered) spawn_order_.add(subject.run);
    preparations_[subject.run] =
        launcher_.prepare_worker(action, [this, subject](Result<process::Launch> launch) {
            spawn_order_.when_its_turn(subject.run, [this, subject, launch = std::move(launch)]() mutable {
                const auto holds_files = preparations_.extract(subject.run);
                start(subject, std::move(launch), holds_files.mapped()->take_notify_socket());
            });
        });
}

void Workers::start(const engine::Subject& subject, Result<process::Launch> launch, UniqueFd notify_socket) {
    const Result<> spawned =
        launch ? spawn(subject, std::move(*launch), std::move(notify_socket)) : launch.error();
    if (!spawned) spawn_failed(subject.run, spawned.error());
}

Result<> Workers::spawn(const engine::Subject& subject, process::Launch launch, UniqueFd notify_socket) {
    const engine::NodeId id = subject.run.node;
    LiveRun connected{subject.run.serial};
    if (launch.env_file_digest != 0) connected.ensure_extras().env_file_digest = launch.env_file_digest;
    if (engine::has_checks(subject.worker())) add_monitor(connected, subject);
    // First, so that the socket's file is removed if a later step fails.
    if (engine::uses_notify_socket(subject.worker())) {
        if (Result<> done = connected.monitor()->open_notify_socket(launch, std::move(notify_socket)); !done)
            return done;
    }
    ChildEnds ends;
    const Result<> has_streams = connect(subject, connected, launch, ends);
    const Result<Started> started =
        !has_streams ? has_streams.error()
                     : processes_.spawn(*this, id, std::move(launch),
                                        {saved_form(id, connected), launcher_.describe(connected.streams())},
                                        subject.spec.get());
    before_new_output_();
    if (subject.worker().before_start.argv.empty()) logs_.begin_run(subject.name);  // else the hook began it
    if (!started) return started.error();

    LiveRun& live = entry_of(id) = std::move(connected);
    live.slot = started->slot;
    if (HealthMonitor* monitor = live.monitor()) {
        monitor->spawned(*started);
        monitor->watch_output(live.streams());
    }
    if (!processes_.is_executing(live.slot)) executed(id, started->pid);
    return {};
}

void Workers::executed(uint32_t node, pid_t pid) {
    const LiveRun& live = runs_[node];
    post_(engine::Spawned{{node, live.serial}, pid});
    if (HealthMonitor* monitor = live.monitor()) monitor->start_probing();
}

void Workers::exec_failed(uint32_t node, const Error& error) {
    spawn_failed({node, runs_[node].serial}, error);
    runs_[node] = {};
}

void Workers::spawn_failed(engine::Run run, const Error& error) {
    if (error.code == EMFILE || error.code == ENFILE) out_of_descriptors_();
    post_(engine::SpawnFailed{run, error.message,
                              error.is_shortage() || error.code == ENOSPC || error.code == EDQUOT,
                              static_cast<uint8_t>(error.code)});
}

// Returns whether its program had yet to be executed, so that there is nothing to stop gently.
bool Workers::cancel_spawn(engine::Run run) {
    if (const auto preparation = preparations_.extract(run)) {
        spawn_order_.remove(run);
        spawn_failed(run, preparation.mapped()->hang_error());
        return true;
    }
    const LiveRun* live = find(run);
    return live != nullptr && processes_.cancel_execution(live->slot);
}

Result<> Workers::connect(const engine::Subject& subject, LiveRun& live, process::Launch& launch,
                          ChildEnds& ends) {
    const spec::Worker& worker = subject.worker();
    if (Result<> passed = resources_.pass_to(subject, launch); !passed) return passed;

    const bool has_terminal = worker.exec_context.tty && !subject.spec->is_supervisor_process();
    const Result<OutputStreams> output =
        has_terminal ? launcher_.connect_terminal(subject, launch, ends, live.ensure_extras().stdin_holder)
                     : launcher_.connect_output(subject, launch, ends);
    if (!output) return output.error();
    live.output = output->out;
    if (output->error != 0) live.ensure_extras().error_output = output->error;

    if (worker.exec_context.stdin_open && !has_terminal) {
        Result<UniqueFd> pipe = connect_input(STDIN_FILENO, launch, ends);
        if (!pipe) return pipe.error();
        live.ensure_extras().stdin_holder = std::move(*pipe);
    }
    if (HealthMonitor* monitor = live.monitor()) {
        if (Result<> prepared = monitor->prepare(launch, ends); !prepared) return prepared;
    }
    if (worker.receives_messages()) {
        const int number = first_free_descriptor(launch);
        Result<UniqueFd> pipe = connect_input(number, launch, ends);
        if (!pipe) return pipe.error();
        add_message_pipe(live, subject.run, std::move(*pipe));
        launch.set_env("SUPD_EVENTS_FD", std::to_string(number));
    }
    return {};
}

void Workers::perform(const engine::StartChecks& action) {
    LiveRun* live = find(action.subject.run);
    if (live == nullptr) return;
    // A reload can give a health check to a worker that had no monitor.
    if (live->monitor() == nullptr && action.subject.worker().health) add_monitor(*live, action.subject);
    if (live->monitor() != nullptr) live->monitor()->start_checks(action.subject.spec);
}

void Workers::perform(const engine::StopChecks& action) {
    const LiveRun* live = find(action.run);
    if (live == nullptr) return;
    processes_.check_execution(live->slot);  // an exec that was noticed later would start the probes
    if (live->monitor() != nullptr) live->monitor()->stop_checks();
}

void Workers::perform(const engine::Stop& action) {
    const engine::Subject& subject = action.subject;
    if (cancel_spawn(subject.run)) return;
    const LiveRun* live = find(subject.run);
    if (live != nullptr && subject.worker().stop_scope == spec::StopScope::family) {
        processes_.families.signal_all(live->slot, subject.worker().stop_signal);
        return perform(engine::StopChecks{subject.run});
    }
    // Before any other system call: the action counts as taken, so a crash until then would lose the signal.
    const Result<> sent = signal(subject.run, subject.worker().stop_signal);
    // After an upgrade the keeper is its parent, and may have reaped it by now.
    if (sent) std::ignore = signal(subject.run, SIGCONT);
    perform(engine::StopChecks{subject.run});
    if (!sent) logs_.log(fmt::format("cannot stop {}: {}", subject.name, sent.error().message));
}

void Workers::perform(const engine::FindMain& action) {
    if (const LiveRun* live = find(action.subject.run)) main_finder_.find(action, live->slot);
}

void Workers::main_replaced(engine::Run run) {
    const LiveRun& live = runs_[run.node];
    if (live.monitor() != nullptr)
        live.monitor()->spawned({live.slot, processes_.families.main_of(live.slot)});
}

void Workers::perform(const engine::Sweep& action) {
    if (const LiveRun* live = find(action.run)) processes_.families.sweep(live->slot, action.only_orphans);
}

void Workers::perform(const engine::Kill& action) {
    if (cancel_spawn(action.run)) return;
    perform(engine::StopChecks{action.run});
    if (const LiveRun* live = find(action.run)) processes_.families.kill(live->slot);
}

void Workers::perform(const engine::SendSignal& action) {
    if (const Result<> sent = signal(action.run, action.signal); !sent) logs_.log(sent.error().message);
}

void Workers::perform(const engine::Deliver& action) {
    const LiveRun* live = find(action.to.run);
    if (live != nullptr && live->extras && live->extras->messages) live->extras->messages->send(action);
}

Result<> Workers::signal(engine::Run run, int signal) {
    const LiveRun* live = find(run);
    return live != nullptr ? processes_.families.signal_main(live->slot, signal) : Result<>{};
}

std::string Workers::status_text(engine::Run run) {
    const LiveRun* live = find(run);
    return live != nullptr && live->monitor() != nullptr ? live->monitor()->status_text() : "";
}

logs::StreamId Workers::output_of(engine::Run run) {
    const LiveRun* live = find(run);
    return live != nullptr ? live->output : 0;
}

bool Workers::writes_to(engine::Run run, logs::StreamId stream) {
    const LiveRun* live = find(run);
    return live != nullptr && (stream == live->streams().out || stream == live->streams().error);
}

void Workers::pause_checks(engine::Run run, bool is_paused) {
    LiveRun* live = find(run);
    if (live == nullptr) return;
    live->ensure_extras().has_paused_checks = is_paused;
    if (live->monitor() != nullptr) live->monitor()->pause_checks(is_paused);
}

bool Workers::spawn_waits_for_supd(engine::Run run) {
    if (spawn_order_.is_holding(run)) return true;
    const auto preparation = preparations_.find(run);
    return preparation != preparations_.end() ? preparation->second->waits_for_supd() : !has_process(run);
}

bool Workers::has_unread_answer(engine::Run run) {
    const LiveRun* live = find(run);
    return live != nullptr && (processes_.has_unreported_exit(live->slot) ||
                               (live->monitor() != nullptr && live->monitor()->has_unread_answer()));
}

void Workers::take_in_readiness(engine::Run run) {
    const LiveRun* live = find(run);
    if (live == nullptr) return;
    processes_.check_execution(live->slot);
    if (live->monitor() != nullptr) live->monitor()->take_in_readiness();
}

std::map<engine::NodeId, uint64_t> Workers::env_file_digests() const {
    std::map<engine::NodeId, uint64_t> digests;
    for (engine::NodeId id = 0; id < runs_.size(); ++id) {
        if (runs_[id].extras) digests[id] = runs_[id].extras->env_file_digest;
    }
    return digests;
}

void Workers::drain_output(const LiveRun& live) {
    logs_.drain(live.streams().out);
    logs_.drain(live.streams().error);
}

// What it wrote last comes first: that may be its readiness, or the cause of its exit.
void Workers::main_exited(uint32_t node, const process::Exit& exit, bool family_remains) {
    LiveRun& live = runs_[node];
    engine::Exited event{{node, live.serial},
                         static_cast<uint8_t>(exit.code),
                         static_cast<uint8_t>(exit.signal),
                         family_remains};
    event.oom_kill = processes_.take_oom_kill(live.slot, exit);
    drain_output(live);
    if (HealthMonitor* monitor = live.monitor()) {
        monitor->drain();
        monitor->stop_checks();
        event.last_status = monitor->last_status();
    }
    post_(event);
    // Its successor may be the one that gets ready, even before supd knows which process that is.
    const bool start_goes_on = awaits_successor(state_, event.run) &&
                               state_.nodes[node].state == engine::ChildState::starting &&
                               !state_.min_uptimes.contains(node);
    if (start_goes_on && live.monitor() != nullptr) live.monitor()->resume_readiness(live.streams());
    if (!family_remains) main_finder_.cancel(event.run);
    if (!family_remains) live = {};  // only now, as the journal lists its descriptors until that event
}

void Workers::family_exited(uint32_t node) {
    drain_output(runs_[node]);
    main_finder_.cancel({node, runs_[node].serial});
    post_(engine::Swept{{node, runs_[node].serial}});
    runs_[node] = {};
}

void Workers::memory_exceeded(uint32_t node, uint64_t bytes) {
    post_(engine::MemoryExceeded{{node, runs_[node].serial}, bytes});
}

std::optional<Slot> Workers::slot_of_pipe(ino_t inode) const {
    for (const LiveRun& live : runs_) {
        for (const logs::SavedStream& stream : launcher_.describe(live.streams())) {
            if (stream.inode == inode) return live.slot;
        }
    }
    return std::nullopt;
}

SavedRun Workers::saved_form(engine::NodeId id, const LiveRun& live) {
    SavedRun saved{{id, live.serial}, live.slot, live.output};
    if (!live.extras) return saved;
    saved.error_output = live.extras->error_output;
    saved.env_file_digest = live.extras->env_file_digest;
    saved.stdin_fd = live.extras->stdin_holder.get();
    if (live.extras->messages) saved.messages_fd = live.extras->messages->fd();
    if (live.monitor() != nullptr) saved.monitor = live.monitor()->save();
    return saved;
}

std::vector<SavedRun> Workers::save() const {
    std::vector<SavedRun> saved;
    for (engine::NodeId id = 0; id < runs_.size(); ++id) {
        if (runs_[id].serial != 0) saved.push_back(saved_form(id, runs_[id]));
    }
    return saved;
}

Result<> Workers::restore(const SavedRun& saved) {
    const engine::NodeId id = saved.run.node;
    LiveRun& live = entry_of(id) = {saved.run.serial, saved.slot, saved.output};
    processes_.claim(saved.slot, *this, id);
    if (saved.error_output != 0) live.ensure_extras().error_output = saved.error_output;
    if (saved.env_file_digest != 0) live.ensure_extras().env_file_digest = saved.env_file_digest;
    if (saved.stdin_fd >= 0) live.ensure_extras().stdin_holder.reset(saved.stdin_fd);
    if (saved.messages_fd >= 0) add_message_pipe(live, saved.run, UniqueFd{saved.messages_fd});
    if (!saved.monitor) return {};
    if (node_of(state_, saved.run) != nullptr)
        return add_monitor(live, subject_of(state_, id)).restore(*saved.monitor);
    // KILL has not ended it, and the tree has gone on without it.
    const UniqueFd notify{saved.monitor->notify_fd};
    const UniqueFd ready{saved.monitor->ready_fd};
    return {};
}

void Workers::resume(const SavedRun& saved) {
    const engine::Node* node = node_of(state_, saved.run);
    const LiveRun* live = find(saved.run);
    if (node == nullptr || live == nullptr) return;
    processes_.limits.add(live->slot, *node->spec);
    const Started started{live->slot, processes_.families.main_of(live->slot)};
    const bool is_executing = node->pid == 0 && processes_.resume_execution(live->slot);
    if (node->pid == 0 && !is_executing) post_(engine::Spawned{saved.run, started.pid});
    if (saved.monitor && saved.monitor->says_it_stops) post_(engine::StopAnnounced{saved.run});
    const spec::Worker& worker = *node->spec->worker;
    // So that the sweep does not send TERM to those that have had the stop signal.
    if (is_stopping(*node) && worker.stop_scope == spec::StopScope::family &&
        worker.stop_command.argv.empty())
        processes_.families.signal_all(live->slot, 0);
    HealthMonitor* monitor = live->monitor();
    if (monitor != nullptr) monitor->spawned(started);
    const bool is_checked =
        node->state == engine::ChildState::running || state_.min_uptimes.contains(saved.run.node);
    if (monitor != nullptr && node->state == engine::ChildState::starting && !is_checked) {
        monitor->watch_output(live->streams());
        if (!is_executing) monitor->start_probing();
    } else if (is_checked && engine::has_checks(*node->spec->worker)) {
        perform(engine::StartChecks{subject_of(state_, saved.run.node)});
    }
    if (is_looking_for_main(state_, saved.run)) perform(search_for_main(state_, saved.run.node));
}

}  // namespace supd::daemon
