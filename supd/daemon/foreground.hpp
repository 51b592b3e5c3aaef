#pragma once

#include <optional>
#include <string>
#include <vector>

#include "post_event.hpp"
#include "processes.hpp"
#include "supd/loop/blocking_call.hpp"

namespace supd::daemon {

// The process of `supd -- COMMAND`, which has supd's standard streams and its terminal.
class ForegroundProcess final : public ProcessOwner {
public:
    ForegroundProcess(loop::Loop& loop, PostEvent post, logs::Logs& logs, Processes& processes,
                      process::SharedState& shared)
        : loop_(loop), post_(std::move(post)), logs_(logs), processes_(processes), shared_(shared) {}

    void start(const std::vector<std::string>& argv, const std::string& socket,
               const std::vector<spec::EnvFile>& env_files);
    void signal(int signal);
    void sweep();
    void kill();

    std::optional<Started> save() const { return started_; }
    void restore(Started started, bool is_running);

private:
    void spawn(process::Launch launch);
    bool cancel_start(int signal);
    void exec_failed(uint32_t key, const Error& error) override;
    void main_exited(uint32_t key, const process::Exit& exit, bool family_remains) override;
    void family_exited(uint32_t key) override;

    loop::Loop& loop_;
    PostEvent post_;
    logs::Logs& logs_;
    Processes& processes_;
    process::SharedState& shared_;
    std::optional<Started> started_;
    loop::BlockingCall reading_env_files_;
};

}  // namespace supd::daemon
