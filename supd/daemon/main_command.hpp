#pragma once

#include <optional>
#include <string>
#include <vector>

#include "processes.hpp"

namespace supd::daemon {

// The COMMAND of `supd -- COMMAND`.
class MainCommand {
public:
    // `ended` is called once nothing of it is left.
    MainCommand(loop::Loop& loop, Processes& processes, loop::Callback ended);

    // After a failure it has a `status`, and `ended` is not called.
    Result<> start(const std::vector<std::string>& argv, const std::string& socket);
    void adopt(pid_t pid) { pid_ = pid; }

    void pass_on(int signal);
    // TERM, and KILL after `grace`.
    void stop(Duration grace);

    pid_t pid() const { return pid_; }
    bool is_alive() const { return pid_ != 0 && !status_; }
    bool has_processes() const { return pid_ != 0; }
    bool is_being_ended() const { return kill_at_ != never; }
    std::optional<int> status() const { return status_; }  // as a shell would give it

private:
    void exited(const process::Exit& exit, bool family_remains);
    void kill_within(Duration grace);
    void emptied();

    Processes& processes_;
    loop::Callback ended_;
    loop::Timer kill_timer_;
    Time kill_at_ = never;
    pid_t pid_ = 0;
    std::optional<int> status_;
};

// supd with a COMMAND and nothing else. It has no engine, logs or socket, so it is as light as an init.
int run_command_alone(const std::vector<std::string>& argv);

}  // namespace supd::daemon
