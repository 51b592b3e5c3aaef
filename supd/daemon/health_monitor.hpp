#pragma once

#include <memory>
#include <optional>
#include <string>

#include "helper_processes.hpp"
#include "launcher.hpp"
#include "post_event.hpp"
#include "supd/probes/health.hpp"
#include "supd/probes/notify.hpp"
#include "supd/probes/readiness.hpp"
#include "supd/probes/ready_pipe.hpp"
#include "supd/process/fd_store.hpp"

namespace supd::daemon {

// Watches one run for signs of life: its readiness, its notifications, its health and its watchdog. A worker
// with none of these has no monitor, and costs no memory here.
class HealthMonitor {
public:
    // What all the monitors use.
    struct Dependencies {
        loop::Loop& loop;
        PostEvent post;
        logs::Logs& logs;
        JournalFiles& journal;
        HelperProcesses& helpers;
        Processes& processes;
        process::FdStore& fd_store;
    };

    HealthMonitor(Dependencies& uses, engine::Subject subject);

    // Before the spawn: gives the process its notify socket, which is abstract if none is `bound`, and then
    // its readiness descriptor.
    Result<> open_notify_socket(process::Launch& launch, UniqueFd bound);
    Result<> prepare(process::Launch& launch, ChildEnds& ends);
    void spawned(Started started);
    void watch_output(OutputStreams output);
    // Once its program has been executed.
    void start_probing();
    // After `stop_checks`, if the start goes on after all.
    void resume_readiness(OutputStreams output);
    // It is ready, or has a new spec.
    void start_checks(const spec::ChildPtr& spec);
    void stop_checks();
    // The health check and the watchdog then begin afresh.
    void pause_checks(bool is_paused);
    // At its exit: takes in what it sent last.
    void drain();
    // At its start timeout.
    void take_in_readiness();
    bool has_unread_answer() const { return poller_ && poller_->waits_for_supd(); }

    const std::string& status_text() const { return status_text_; }
    // For engine::Exited.
    const std::string& last_status() const { return why_not_ready_.empty() ? status_text_ : why_not_ready_; }

    SavedMonitor save() const;
    Result<> restore(const SavedMonitor& saved);

private:
    probes::RunCommand command_runner();
    bool accepts_sender(uid_t uid, pid_t pid) const;
    void on_notification(const probes::NotifyMessage& message, std::vector<UniqueFd>& descriptors);
    Result<> use_notify_socket(UniqueFd bound);
    void store_descriptors(const probes::NotifyMessage& message, std::vector<UniqueFd>& descriptors);
    void post(const engine::Event& event);
    void report_ready(std::optional<int> sender = {});
    std::string describe_missing_text() const;
    void reset_health_check();
    void reset_watchdog();
    void update_watchdog(const probes::NotifyMessage& message);
    void watchdog_expired();

    Dependencies& uses_;
    engine::Subject subject_;
    Slot slot_ = 0;
    uid_t uid_;
    bool is_checking_ = false;
    bool is_paused_ = false;
    std::string status_text_;
    std::string why_not_ready_;
    Duration watchdog_interval_ = forever;
    Time watchdog_extended_until_{};  // by EXTEND_TIMEOUT_USEC
    std::optional<loop::Timeout> watchdog_;
    std::unique_ptr<probes::NotifySocket> notify_;
    std::unique_ptr<probes::ReadyPipe> ready_pipe_;
    std::unique_ptr<probes::ReadinessPoller> poller_;
    std::unique_ptr<probes::HealthChecker> health_;
    OutputStreams watched_output_;
};

}  // namespace supd::daemon
