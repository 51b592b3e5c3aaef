#pragma once

#include <string>

#include "helper_processes.hpp"
#include "supd/report/alert.hpp"

namespace supd::daemon {

// Runs `on_failure` for one alert at a time.
class Alerts {
public:
    struct Dependencies {
        loop::Loop& loop;
        logs::Logs& logs;
        JournalFiles& journal;
        HelperProcesses& helpers;
        const Settings& settings;
        const spec::Daemon& keys;  // a reload may change them
        loop::Callback became_idle;
    };

    explicit Alerts(Dependencies uses);

    bool is_wanted() const { return !uses_.keys.on_failure.argv.empty(); }
    void raise(report::Alert alert);
    void raise_own_crash(const std::string& message);
    void finished(const SavedHelper& helper, const Result<>& outcome);

    bool is_idle() const { return !is_running_ && queue_.waiting.empty(); }
    // As supd exits.
    void log_unsent();

    const report::AlertQueue& save() const { return queue_; }
    void restore(report::AlertQueue queue, const std::vector<SavedHelper>& helpers);

private:
    void run_next();
    void run_with(const Result<process::Variables>& variables);
    Result<> spawn(const process::Variables& variables);
    void drop_next();

    Dependencies uses_;
    report::AlertQueue queue_;
    bool is_running_ = false;
    loop::Timer next_run_;
    loop::BlockingCall reading_env_files_;
};

}  // namespace supd::daemon
