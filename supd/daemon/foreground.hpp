#pragma once

#include <optional>
#include <string>
#include <vector>

#include "post_event.hpp"
#include "processes.hpp"

namespace supd::daemon {

// The process of `supd -- COMMAND`, which has supd's standard streams and its terminal.
class ForegroundProcess final : public ProcessOwner {
public:
    ForegroundProcess(PostEvent post, Processes& processes) : post_(std::move(post)), processes_(processes) {}

    // After a failure, the caller logs the error and posts `exit_of_failed_start`.
    Result<> start(const std::vector<std::string>& argv, const std::string& socket);
    static engine::ForegroundExited exit_of_failed_start(const Error& error);

    void signal(int signal);
    void sweep();
    void kill();

    std::optional<Started> save() const { return started_; }
    void restore(Started started);

private:
    void main_exited(uint32_t key, const process::Exit& exit, bool family_remains) override;
    void family_exited(uint32_t key) override;

    PostEvent post_;
    Processes& processes_;
    std::optional<Started> started_;
};

// supd with a COMMAND and nothing else. It has no engine, logs or socket, so it is as light as an init.
int run_command_alone(const std::vector<std::string>& argv);

}  // namespace supd::daemon
