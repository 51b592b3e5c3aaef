#pragma once

#include <optional>

#include "supd/loop/blocking_call.hpp"
#include "supd/loop/task.hpp"
#include "supd/process/exec_context.hpp"
#include "worker_resources.hpp"

namespace supd::daemon {

// The steps before a spawn that can wait for ever, each done off the loop: looking up the user and reading
// the env files and secrets, making the `directories`, opening the log files, and making the unix sockets,
// the scratch directory, the notify socket and the ruleset for `writable`.
class Preparation final : public probes::PendingOperation {
public:
    // How much of a worker's setting the process needs. Each includes the one before. A hook that runs
    // before a start needs `directories`.
    enum class Scope : uint8_t { environment, output, directories, resources };

    struct Dependencies {
        loop::Loop& loop;
        logs::Logs& logs;
        WorkerResources& resources;
    };

    // It is called from the loop. It must spawn before it destroys the Preparation, which holds the files
    // open.
    using Done = std::function<void(Result<process::Launch>)>;

    // If not, `make_launch` can be called on the loop.
    static bool is_needed(const spec::Child& child, Scope scope);

    Preparation(Dependencies uses, engine::Subject subject, Scope scope,
                std::vector<process::EnvVariable> variables, Done done);

    // For the message of a start that has timed out.
    Error hang_error() const { return failure("it was still waiting for {}", waiting_for_); }
    // False once it can only be waiting for something that hangs.
    bool waits_for_supd() const {
        return (without_call_ && without_call_->is_scheduled()) || has_queued_blocking_calls(uses_.loop);
    }

    // None if the worker needs none, or has to do with an abstract one.
    UniqueFd take_notify_socket() { return std::move(notify_socket_); }

private:
    void context_made(Result<process::Launch> launch);
    void take_next_step(const Result<>& last_step);
    void make_ruleset();

    Dependencies uses_;
    engine::Subject subject_;
    Done done_;
    process::Launch launch_;
    std::string waiting_for_;
    loop::BlockingCall call_;
    std::optional<loop::Task> without_call_;
    bool needs_directories_;
    std::vector<spec::Output> files_to_permit_;  // those with a `mode` or an `owner`
    std::vector<spec::Output> files_to_open_;
    std::vector<logs::FileHandle> open_files_;
    bool needs_only_scratch_directory_;
    bool needs_resources_;
    std::unique_ptr<probes::PendingOperation> resources_;
    bool needs_notify_socket_;
    UniqueFd notify_socket_;
};

}  // namespace supd::daemon
