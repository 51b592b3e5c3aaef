#pragma once

#include <string>

#include "host.hpp"
#include "supd/process/fd_store.hpp"
#include "supd/process/listen_sockets.hpp"
#include "supd/process/scratch_directories.hpp"

namespace supd::daemon {

struct SavedKeepsakes {
    std::vector<process::SavedSocket> sockets;
    std::vector<process::SavedDescriptor> stored;
    process::SavedDirectories directories;
};

// What outlives a worker's run: its `listen` sockets, stored descriptors and scratch directory.
class Keepsakes {
public:
    explicit Keepsakes(Host& host);

    // Binds what the workers that are about to start will listen on, so that clients can queue already.
    void open_sockets();
    // Closes the sockets that no worker names any more.
    void close_unused_sockets();

    Result<> hand_to(const engine::Node& node, process::Launch& launch);

    void set_aside(const std::string& worker);
    void drop(const std::string& worker);

    SavedKeepsakes save() const;
    void restore(const SavedKeepsakes& saved);

    process::FdStore store;

private:
    process::ScratchDirectories& directories();

    Host& host_;
    process::ListenSockets sockets_;
    bool has_opened_sockets_ = false;
    std::optional<process::ScratchDirectories> directories_;
};

}  // namespace supd::daemon
