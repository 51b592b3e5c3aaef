#pragma once

#include <string>

#include "socket_users.hpp"
#include "supd/engine/actions.hpp"
#include "supd/engine/state.hpp"
#include "supd/logs/logs.hpp"
#include "supd/probes/attempt.hpp"
#include "supd/process/fd_store.hpp"
#include "supd/process/listen_sockets.hpp"
#include "supd/process/scratch_directories.hpp"

namespace supd::daemon {

using process::apply;
using process::ResourceChange;
using process::SavedResources;

// What outlives a worker's run: its `listen` sockets, stored descriptors and scratch directory. Only
// `open_sockets` and `finish` wait. Destroying it closes the descriptors, but removes no file and reports no
// change.
class WorkerResources {
public:
    WorkerResources(loop::Loop& loop, process::DaemonId daemon_id, std::string state_dir, logs::Logs& logs,
                    std::function<void(const ResourceChange&)> on_change);

    // Binds what the workers that are about to start will listen on, so that clients can queue already. Call
    // it before the loop runs. It waits for a second at most.
    void open_sockets(const engine::State& state, const std::set<engine::NodeId>& left_out = {});
    // Closes the sockets that no worker names any more. Call it after a reload, a `drop` or a `restore`.
    void close_unused_sockets(const engine::State& state);
    void specs_changed(const engine::State& state) {
        socket_users_ = {};
        close_unused_sockets(state);
    }

    static bool needs_preparation(const spec::Worker& worker);
    // Makes the worker's unix sockets and scratch directory. `done` is called later, from the loop, and may
    // destroy the handle. Destroying the handle cancels.
    std::unique_ptr<probes::PendingOperation> prepare(const engine::Subject& subject,
                                                      const std::optional<process::Identity>& identity,
                                                      std::function<void(Result<>)> done);
    // The same for the scratch directory alone. A `before_start` may yet make the directory of a socket.
    std::unique_ptr<probes::PendingOperation> prepare_scratch_directory(
        const std::string& worker, const std::optional<process::Identity>& identity,
        std::function<void(Result<>)> done);
    Result<> pass_scratch_directory(const engine::Subject& subject, process::Launch& launch) const;
    // Makes no file-system call. If the worker `needs_preparation`, call it from `done`.
    Result<> pass_to(const engine::Subject& subject, process::Launch& launch);

    // `done` gets no socket if there is no place for its file.
    loop::BlockingCall bind_notify_socket(loop::Loop& loop, engine::Run run,
                                          const std::optional<process::Identity>& identity,
                                          std::function<void(UniqueFd)> done);

    void set_aside(const std::string& worker);
    void drop(const std::string& worker);

    // Calls `callback` once the unlinks and renames asked for so far are done, which may be at once, or
    // after a second. Work that has outlasted one such wait delays no later one.
    void after_pending_work(loop::Callback callback) { queues_->after_awaited_steps(std::move(callback)); }

    // When supd exits: closes everything, and removes the socket files and scratch directories. It gives up
    // after 2 s with no progress, or a minute in all. It may log, and calls no `done` of `prepare`.
    void finish();

    SavedResources save() const;
    void restore(const SavedResources& saved);  // reports only a descriptor that turns out to be closed

    process::FdStore store;

private:
    class Preparation;

    logs::Logs& logs_;
    process::DaemonId daemon_id_;
    std::shared_ptr<loop::BlockingQueues> queues_;  // a Preparation may outlive it
    process::ListenSockets sockets_;
    SocketUsers socket_users_;
    process::ScratchDirectories directories_;
    bool may_have_notify_directory_ = false;
    bool is_finishing_ = false;
};

}  // namespace supd::daemon
