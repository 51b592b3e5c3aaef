#pragma once

#include <memory>
#include <optional>
#include <string>

#include "host.hpp"
#include "launching.hpp"
#include "supd/probes/health.hpp"
#include "supd/probes/notify.hpp"
#include "supd/probes/readiness.hpp"
#include "supd/probes/ready_pipe.hpp"
#include "supd/process/fd_store.hpp"
#include "supd/report/status.hpp"

namespace supd::daemon {

struct SavedVigil {
    int notify_fd = -1;
    int ready_fd = -1;
    uint32_t uid = 0;
    Duration watchdog = forever;
    std::string status_text;
    bool says_it_stops = false;
};

// Watches one run for signs of life: its readiness, its notifications, its health and its watchdog.
class Vigil {
public:
    // Most workers need none, and so cost no memory here.
    static bool is_needed_by(const spec::Worker& worker);

    Vigil(Host& host, process::FdStore& store, engine::Run run);

    // Before the spawn: gives the process its notify socket and its readiness descriptor.
    Result<> prepare(process::Launch& launch, LentEnds& lent);
    // Once the engine knows of the spawn.
    void begin(OutputStreams output);
    // Takes up the spec as it is now, if the worker is running.
    void follow_spec();
    // The worker is stopping, so it is no longer probed.
    void stand_down();
    // At its exit: takes in what it said last.
    void drain();

    // Why it is not ready, or what a supervisor process gave as the cause of its end.
    std::string last_word() const;
    const report::ProcessStatus& live() const { return live_; }

    SavedVigil save() const;
    Result<> restore(const SavedVigil& saved);

private:
    const engine::Node* node() const;
    probes::RunCommand command_runner();
    bool may_speak(uid_t uid, pid_t pid) const;
    void hear(const probes::NotifyMessage& message, std::vector<UniqueFd>& descriptors);
    void keep(const probes::NotifyMessage& message, std::vector<UniqueFd>& descriptors);
    void become_ready();
    void wind_watchdog();
    void report_silence();

    Host& host_;
    process::FdStore& store_;
    engine::Run run_;
    uid_t uid_;
    report::ProcessStatus live_;
    std::string last_answer_;
    Duration watchdog_interval_ = forever;
    std::optional<loop::Timer> watchdog_;
    std::unique_ptr<probes::NotifySocket> notify_;
    std::unique_ptr<probes::ReadyPipe> ready_pipe_;
    std::unique_ptr<probes::ReadinessPoller> poller_;
    std::unique_ptr<probes::HealthChecker> health_;
    std::shared_ptr<const spec::Worker> health_of_;
    OutputStreams watched_output_;
};

}  // namespace supd::daemon
