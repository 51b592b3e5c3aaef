#include "vigil.hpp"

#include "supd/engine/query.hpp"

namespace supd::daemon {
namespace {

using ReadyKind = spec::Ready::Kind;

bool speaks_notify(const spec::Worker& worker) {
    return worker.ready.kind == ReadyKind::notify || worker.exec_context.watchdog != forever ||
           worker.exec_context.fd_store > 0;
}

}  // namespace

bool Vigil::is_needed_by(const spec::Worker& worker) {
    const bool ready_by_itself = worker.ready.kind == ReadyKind::exec || worker.ready.kind == ReadyKind::exit;
    return !ready_by_itself || worker.health || speaks_notify(worker);
}

Vigil::Vigil(Host& host, process::FdStore& store, engine::Run run)
    : host_(host), store_(store), run_(run), uid_(::geteuid()) {}

const engine::Node* Vigil::node() const { return engine::node_of(host_.state, run_); }

Result<> Vigil::prepare(process::Launch& launch, LentEnds& lent) {
    const spec::Worker& worker = *node()->spec->worker;
    if (launch.identity) uid_ = launch.identity->uid;
    if (speaks_notify(worker)) {
        auto socket = probes::NotifySocket::create(host_.loop, std::bind_front(&Vigil::may_speak, this),
                                                   std::bind_front(&Vigil::hear, this));
        if (!socket) return socket.error();
        notify_ = std::move(*socket);
        launch.set_env("NOTIFY_SOCKET", notify_->address());
    }
    if (worker.exec_context.fd_store > 0)
        launch.set_env("FDSTORE", std::to_string(worker.exec_context.fd_store));
    watchdog_interval_ = worker.exec_context.watchdog;
    if (watchdog_interval_ != forever) {
        launch.set_env("WATCHDOG_USEC", std::to_string(watchdog_interval_ / 1us));
        launch.own_pid_variables.emplace_back("WATCHDOG_PID");
    }
    if (worker.ready.kind == ReadyKind::fd) {
        auto pipe = probes::ReadyPipe::create(host_.loop, [this] { become_ready(); });
        if (!pipe) return pipe.error();
        ready_pipe_ = std::move(*pipe);
        std::erase_if(launch.descriptors, [&](const auto& each) { return each.child == worker.ready.fd; });
        launch.descriptors.push_back(
            {worker.ready.fd, lent.emplace_back(ready_pipe_->take_write_end()).get()});
    }
    return {};
}

void Vigil::begin(OutputStreams output) {
    const spec::Ready& ready = node()->spec->worker->ready;
    const std::string instance{engine::instance_id(*node())};
    if (ready.kind == ReadyKind::probe) {
        poller_ = std::make_unique<probes::ReadinessPoller>(
            host_.loop, probes::Target{ready.probe, instance, command_runner()}, [this] { become_ready(); });
    } else if (ready.kind == ReadyKind::log) {
        watched_output_ = output;
        for (const logs::StreamId stream : {output.out, output.error}) {
            host_.logs.watch_for(stream, spec::for_instance(ready.log_text, instance),
                                 [this] { become_ready(); });
        }
    }
    follow_spec();
}

void Vigil::become_ready() {
    host_.post(engine::BecameReady{run_});
    follow_spec();
}

void Vigil::follow_spec() {
    if (node() == nullptr || node()->phase != engine::Phase::running || live_.says_it_stops) return;
    poller_.reset();
    last_answer_.clear();
    if (!watchdog_) wind_watchdog();
    const std::shared_ptr<const spec::Worker>& worker = node()->spec->worker;
    const auto before = std::exchange(health_of_, worker);
    if (before && before->health == worker->health) return;
    health_.reset();
    if (!worker->health) return;
    health_ = std::make_unique<probes::HealthChecker>(
        host_.loop, *worker->health, std::string{engine::instance_id(*node())}, command_runner(),
        [this](const std::string& answer) {
            host_.post(engine::HealthFailed{run_, engine::ExitReason::unhealthy, answer});
        });
}

void Vigil::stand_down() {
    if (poller_) last_answer_ = poller_->last_answer();
    poller_.reset();
    health_.reset();
    watchdog_.reset();
    host_.logs.stop_watching(watched_output_.out);
    host_.logs.stop_watching(watched_output_.error);
}

void Vigil::drain() {
    if (notify_) notify_->drain();
    if (ready_pipe_) ready_pipe_->drain();
}

std::string Vigil::last_word() const {
    const engine::Node& worker = *node();
    const bool was_too_slow =
        worker.phase == engine::Phase::stopping && worker.end.why == engine::ExitReason::start_timeout;
    if (was_too_slow && !last_answer_.empty()) {
        const std::string target =
            spec::for_instance(worker.spec->worker->ready.probe.target, engine::instance_id(worker));
        return target.empty() ? last_answer_ : target + ": " + last_answer_;
    }
    return was_too_slow || worker.spec->is_supervisor_process() ? live_.status_text : "";
}

probes::RunCommand Vigil::command_runner() {
    return [this](const spec::Command& command, probes::Done done) -> Result<Errands::Ticket> {
        Result<process::Launch> launch = launch_of_errand(host_, *node(), command);
        if (!launch) return launch.error();
        return host_.errands.ask(std::move(*launch), forever,
                                 [done = std::move(done)](const Result<std::string>& outcome) {
                                     done(outcome ? Result<>{} : outcome.error());
                                 });
    };
}

// A helper that has exited already can no longer be traced to its family, so its user has to do.
bool Vigil::may_speak(uid_t uid, pid_t pid) const {
    if (uid == uid_ || uid == 0 || uid == ::geteuid()) return true;
    if (pid != 0 && node() != nullptr && pid == node()->pid) return true;
    return host_.processes.families.contains(worker_slot(run_.node), pid);
}

void Vigil::hear(const probes::NotifyMessage& message, std::vector<UniqueFd>& descriptors) {
    if (node() == nullptr) return;
    if (message.status) live_.status_text = *message.status;
    keep(message, descriptors);
    if (message.extend_timeout) host_.post(engine::ExtendTimeout{run_, *message.extend_timeout});
    if (message.ready && node()->spec->worker->ready.kind == ReadyKind::notify) become_ready();
    if (message.watchdog_interval) watchdog_interval_ = *message.watchdog_interval;
    if (message.watchdog_trigger) {
        host_.post(engine::HealthFailed{run_, engine::ExitReason::watchdog, "it sent WATCHDOG=trigger"});
    }
    if (node()->phase != engine::Phase::running) return;
    if (message.stopping && !live_.says_it_stops) {
        // It will no longer answer probes, but it may not take for ever either.
        live_.says_it_stops = true;
        health_.reset();
        const spec::Shutdown& shutdown = node()->spec->shutdown;
        watchdog_interval_ = shutdown.brutal_kill ? spec::Shutdown{}.timeout : shutdown.timeout;
        wind_watchdog();
    } else if (message.watchdog || message.watchdog_interval) {
        wind_watchdog();
    }
    if (live_.says_it_stops && message.extend_timeout && *message.extend_timeout > watchdog_interval_) {
        watchdog_interval_ = *message.extend_timeout;
        wind_watchdog();
    }
}

void Vigil::keep(const probes::NotifyMessage& message, std::vector<UniqueFd>& descriptors) {
    const std::string& name = node()->name;
    if (message.fd_store_remove) store_.remove(name, message.fd_name);
    for (UniqueFd& fd : descriptors) {
        const uint32_t capacity = node()->spec->worker->exec_context.fd_store;
        const Result<> added = store_.add(name, message.fd_name, std::move(fd), capacity, message.fd_poll);
        if (!added) return host_.logs.log(fmt::format("{} {}", name, added.error().message));
    }
}

void Vigil::wind_watchdog() {
    if (!watchdog_ && watchdog_interval_ == forever) return;
    if (!watchdog_) watchdog_.emplace(host_.loop, [this] { report_silence(); });
    watchdog_->start(watchdog_interval_);
}

void Vigil::report_silence() {
    // supd itself may have been held up, with the sign of life waiting all along.
    drain();
    if (watchdog_->is_running() || watchdog_interval_ == forever) return;
    const char* what = live_.says_it_stops ? "it sent STOPPING=1, but did not end" : "no WATCHDOG=1 came";
    host_.post(engine::HealthFailed{run_, engine::ExitReason::watchdog,
                                    fmt::format("{} within {}", what, format_duration(watchdog_interval_))});
}

SavedVigil Vigil::save() const {
    return {notify_ ? notify_->fd() : -1,
            ready_pipe_ ? ready_pipe_->fd() : -1,
            uid_,
            watchdog_interval_,
            live_.status_text,
            live_.says_it_stops};
}

Result<> Vigil::restore(const SavedVigil& saved) {
    uid_ = saved.uid;
    watchdog_interval_ = saved.watchdog;
    live_ = {saved.status_text, saved.says_it_stops};
    wind_watchdog();
    follow_spec();
    if (saved.ready_fd >= 0) {
        auto pipe = probes::ReadyPipe::adopt(host_.loop, UniqueFd{saved.ready_fd}, nullptr);
        if (!pipe) return pipe.error();
        ready_pipe_ = std::move(*pipe);
    }
    if (saved.notify_fd < 0) return {};
    auto socket = probes::NotifySocket::adopt(host_.loop, UniqueFd{saved.notify_fd},
                                              std::bind_front(&Vigil::may_speak, this),
                                              std::bind_front(&Vigil::hear, this));
    if (!socket) return socket.error();
    notify_ = std::move(*socket);
    return {};
}

}  // namespace supd::daemon
