#pragma once

#include <string>

#include "supd/engine/actions.hpp"
#include "supd/engine/state.hpp"
#include "supd/logs/logs.hpp"
#include "supd/process/fd_store.hpp"
#include "supd/process/listen_sockets.hpp"
#include "supd/process/scratch_directories.hpp"

namespace supd::daemon {

struct SavedResources {
    std::vector<process::SavedSocket> sockets;
    std::vector<process::SavedDescriptor> stored;
    process::SavedDirectories directories;
};

// What outlives a worker's run: its `listen` sockets, stored descriptors and scratch directory.
class WorkerResources {
public:
    WorkerResources(process::DaemonId daemon_id, std::string state_dir, logs::Logs& logs)
        : daemon_id_(daemon_id), state_dir_(std::move(state_dir)), logs_(logs) {}

    // Binds what the workers that are about to start will listen on, so that clients can queue already.
    void open_sockets(const engine::State& state);
    // Closes the sockets that no worker names any more.
    void close_unused_sockets(const engine::State& state);

    Result<> pass_to(const engine::Subject& subject, process::Launch& launch);

    void set_aside(const std::string& worker);
    void drop(const std::string& worker);

    SavedResources save() const;
    void restore(const SavedResources& saved);

    process::FdStore store;

private:
    process::ScratchDirectories& directories();

    process::DaemonId daemon_id_;
    std::string state_dir_;
    logs::Logs& logs_;
    process::ListenSockets sockets_;
    bool has_opened_sockets_ = false;
    std::optional<process::ScratchDirectories> directories_;
};

}  // namespace supd::daemon
