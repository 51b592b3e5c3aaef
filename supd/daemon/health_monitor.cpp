#include "health_monitor.hpp"

#include "supd/engine/policy.hpp"

namespace supd::daemon {

using spec::ReadyKind;

HealthMonitor::HealthMonitor(Dependencies& uses, engine::Subject subject)
    : uses_(uses), subject_(std::move(subject)), uid_(::geteuid()) {}

Result<> HealthMonitor::use_notify_socket(UniqueFd bound) {
    const auto accepts = std::bind_front(&HealthMonitor::accepts_sender, this);
    const auto deliver = std::bind_front(&HealthMonitor::on_notification, this);
    auto socket = bound ? probes::NotifySocket::adopt(uses_.loop, std::move(bound), accepts, deliver)
                        : probes::NotifySocket::create(uses_.loop, accepts, deliver);
    if (!socket) return socket.error();
    notify_ = std::move(*socket);
    return {};
}

Result<> HealthMonitor::open_notify_socket(process::Launch& launch, UniqueFd bound) {
    if (Result<> opened = use_notify_socket(std::move(bound)); !opened) return opened;
    launch.set_env("NOTIFY_SOCKET", notify_->address());
    return {};
}

Result<> HealthMonitor::prepare(process::Launch& launch, ChildEnds& ends) {
    const spec::Worker& worker = subject_.worker();
    if (launch.identity) uid_ = launch.identity->uid;
    if (worker.exec_context.fd_store > 0)
        launch.set_env("FDSTORE", std::to_string(worker.exec_context.fd_store));
    watchdog_interval_ = worker.exec_context.watchdog;
    if (watchdog_interval_ != forever) {
        launch.set_env("WATCHDOG_USEC", std::to_string(watchdog_interval_ / 1us));
        launch.own_pid_variables.emplace_back("WATCHDOG_PID");
    }
    if (worker.ready.kind == ReadyKind::fd) {
        auto pipe = probes::ReadyPipe::create(uses_.loop, [this] { report_ready(); });
        if (!pipe) return pipe.error();
        ready_pipe_ = std::move(*pipe);
        std::erase_if(launch.descriptors, [&](const auto& each) { return each.child == worker.ready.fd; });
        launch.descriptors.push_back(
            {worker.ready.fd, ends.emplace_back(ready_pipe_->take_write_end()).get()});
    }
    return {};
}

void HealthMonitor::spawned(Started started) {
    slot_ = started.slot;
    subject_.pid = started.pid;
}

void HealthMonitor::watch_output(OutputStreams output) {
    const spec::Ready& ready = subject_.worker().ready;
    if (ready.kind != ReadyKind::log) return;
    watched_output_ = output;
    for (const logs::StreamId stream : {output.out, output.error}) {
        uses_.logs.watch_for_text(stream, spec::for_instance(ready.log_text, subject_.instance()),
                                  [this] { report_ready(); });
    }
}

void HealthMonitor::start_probing() {
    const spec::Ready& ready = subject_.worker().ready;
    if (ready.kind != ReadyKind::probe) return;
    poller_ = std::make_unique<probes::ReadinessPoller>(
        uses_.loop, probes::ProbeTarget{ready.probe, std::string{subject_.instance()}, command_runner()},
        [this] { report_ready(); });
}

void HealthMonitor::resume_readiness(OutputStreams output) {
    why_not_ready_.clear();
    watch_output(output);
    start_probing();
}

// A sign of life can come before the next poll for the exec, and the engine must hear of the exec first.
void HealthMonitor::post(const engine::Event& event) {
    uses_.processes.check_execution(slot_);
    uses_.post(event);
}

void HealthMonitor::report_ready(std::optional<int> sender) {
    if (!is_checking_) watchdog_extended_until_ = {};  // that time was asked for the start
    post(engine::BecameReady{subject_.run, sender});
    poller_.reset();
}

void HealthMonitor::start_checks(const spec::ChildPtr& spec) {
    const spec::ChildPtr before = std::exchange(subject_.spec, spec);
    const std::optional<spec::Health>& health = subject_.worker().health;
    if (!std::exchange(is_checking_, true)) {
        reset_watchdog();
    } else if (before->worker->health == health) {
        return;
    }
    reset_health_check();
}

void HealthMonitor::pause_checks(bool is_paused) {
    if (std::exchange(is_paused_, is_paused) == is_paused || !is_checking_) return;
    reset_watchdog();
    reset_health_check();
}

void HealthMonitor::reset_health_check() {
    const std::optional<spec::Health>& health = subject_.worker().health;
    health_.reset();
    if (!health || is_paused_) return;
    health_ = std::make_unique<probes::HealthChecker>(
        uses_.loop, *health, std::string{subject_.instance()}, command_runner(),
        [this](const std::string& answer) {
            post(engine::HealthFailed{subject_.run, engine::ExitReason::unhealthy, answer});
        });
}

std::string HealthMonitor::describe_missing_text() const {
    const bool is_silent = uses_.logs.replay_run(subject_.name, 1).left() == 0;
    return fmt::format(
        R"("{}" never came{}; if the program buffers its output, turn that off, for example with )"
        "PYTHONUNBUFFERED=1 or stdbuf -oL",
        spec::for_instance(subject_.worker().ready.log_text, subject_.instance()),
        is_silent ? ", as there was no output at all" : " in its output");
}

void HealthMonitor::stop_checks() {
    // Before the stop signal, at which the program may flush its buffer.
    if (subject_.worker().ready.kind == ReadyKind::log && !is_checking_ && why_not_ready_.empty())
        why_not_ready_ = describe_missing_text();
    if (poller_) {
        const std::string target =
            spec::for_instance(subject_.worker().ready.probe.target, subject_.instance());
        why_not_ready_ = (target.empty() ? "" : target + ": ") + poller_->last_error();
    }
    is_checking_ = false;
    poller_.reset();
    health_.reset();
    watchdog_.reset();
    watchdog_extended_until_ = {};
    uses_.logs.cancel_text_watch(watched_output_.out);
    uses_.logs.cancel_text_watch(watched_output_.error);
}

void HealthMonitor::drain() {
    if (notify_) notify_->drain();
    if (ready_pipe_) ready_pipe_->drain();
}

void HealthMonitor::take_in_readiness() {
    drain();
    uses_.logs.search_now(watched_output_.out);
    uses_.logs.search_now(watched_output_.error);
}

probes::RunCommand HealthMonitor::command_runner() {
    return
        [this](const spec::Command& command, probes::ResultCallback done) -> Result<HelperProcesses::Handle> {
            return uses_.helpers.query(subject_, command,
                                       [done = std::move(done)](const Result<std::string>& outcome) {
                                           done(outcome ? Result<>{} : outcome.error());
                                       });
        };
}

// A sender that has exited already can no longer be traced to its family, so its user has to do.
bool HealthMonitor::accepts_sender(uid_t uid, pid_t pid) const {
    if (uid == uid_ || uid == 0 || uid == ::geteuid()) return true;
    return pid != 0 && (pid == subject_.pid || uses_.processes.families.contains(slot_, pid));
}

void HealthMonitor::on_notification(const probes::NotifyMessage& message,
                                    std::vector<UniqueFd>& descriptors) {
    const engine::Run run = subject_.run;
    const SavedMonitor before = save();
    if (message.status) status_text_ = *message.status;
    store_descriptors(message, descriptors);
    if (message.main_pid) post(engine::MainNamed{run, *message.main_pid});
    if (message.ready && subject_.worker().ready.kind == ReadyKind::notify) report_ready(message.sender_pid);
    update_watchdog(message);
    if (status_text_ != before.status_text || watchdog_interval_ != before.watchdog ||
        watchdog_extended_until_ != before.watchdog_extended_until) {
        uses_.journal.record(record::MonitorChanged{run, save()});
    }
    if (message.ready && message.sender_pid == subject_.pid) post(engine::StopWithdrawn{run});
    if (message.watchdog_trigger) {
        post(engine::HealthFailed{run, engine::ExitReason::watchdog, "it sent WATCHDOG=trigger"});
    }
    if (message.stopping) post(engine::StopAnnounced{run});
    if (message.extend_timeout) post(engine::ExtendTimeout{run, *message.extend_timeout});
}

void HealthMonitor::update_watchdog(const probes::NotifyMessage& message) {
    if (message.watchdog_interval) watchdog_interval_ = *message.watchdog_interval;
    if (message.watchdog || message.watchdog_interval) {
        watchdog_extended_until_ = {};
        if (is_checking_) reset_watchdog();
    }
    if (!message.extend_timeout || watchdog_interval_ == forever) return;
    // It is kept even with no timer yet, as it may come between READY=1 and the start of the checks.
    watchdog_extended_until_ =
        std::max(watchdog_extended_until_, after(loop::now(), *message.extend_timeout));
    if (watchdog_) watchdog_->move_to(std::max(watchdog_->deadline(), watchdog_extended_until_));
}

void HealthMonitor::store_descriptors(const probes::NotifyMessage& message,
                                      std::vector<UniqueFd>& descriptors) {
    const std::string& name = subject_.name;
    if (message.fd_store_remove) uses_.fd_store.remove(name, message.fd_name);
    for (UniqueFd& fd : descriptors) {
        const uint32_t capacity = subject_.worker().exec_context.fd_store;
        const Result<> added =
            uses_.fd_store.add(name, message.fd_name, std::move(fd), capacity, message.fd_poll);
        if (!added) return uses_.logs.log(fmt::format("{} {}", name, added.error().message));
    }
}

void HealthMonitor::reset_watchdog() {
    if (is_paused_) return watchdog_.reset();
    if (!watchdog_ && watchdog_interval_ == forever) return;
    if (!watchdog_) watchdog_.emplace(uses_.loop, [this] { watchdog_expired(); });
    watchdog_->start(watchdog_interval_);
    watchdog_->move_to(std::max(watchdog_->deadline(), watchdog_extended_until_));
}

void HealthMonitor::watchdog_expired() {
    // supd itself may have been held up, with the worker's message waiting all along.
    drain();
    if (watchdog_->is_running() || watchdog_interval_ == forever) return;
    post(engine::HealthFailed{subject_.run, engine::ExitReason::watchdog,
                              "no WATCHDOG=1 came within " + format_duration(watchdog_interval_)});
}

SavedMonitor HealthMonitor::save() const {
    return {notify_ ? notify_->fd() : -1,
            ready_pipe_ ? ready_pipe_->fd() : -1,
            uid_,
            watchdog_interval_,
            status_text_,
            false,
            watchdog_extended_until_};
}

Result<> HealthMonitor::restore(const SavedMonitor& saved) {
    uid_ = saved.uid;
    watchdog_interval_ = saved.watchdog;
    watchdog_extended_until_ = saved.watchdog_extended_until;
    status_text_ = saved.status_text;
    if (saved.ready_fd >= 0) {
        auto pipe =
            probes::ReadyPipe::adopt(uses_.loop, UniqueFd{saved.ready_fd}, [this] { report_ready(); });
        if (!pipe) return pipe.error();
        ready_pipe_ = std::move(*pipe);
    }
    return saved.notify_fd < 0 ? Result<>{} : use_notify_socket(UniqueFd{saved.notify_fd});
}

}  // namespace supd::daemon
