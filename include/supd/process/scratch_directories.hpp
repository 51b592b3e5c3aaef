#pragma once

#include <optional>
#include <string>
#include <vector>

#include "supd/process/family_tag.hpp"
#include "supd/process/identity.hpp"

namespace supd::process {

struct SavedDirectories {
    std::vector<std::string> roots;
};

// The `scratch_state` directories, by worker name. Each is created on first use.
class ScratchDirectories {
public:
    // The directories go below `state_dir`. If that is empty, they go below the first of `runtime_directory`
    // (which may be empty), /run, /dev/shm and /tmp that supd can write and the worker's user can reach.
    ScratchDirectories(DaemonId daemon_id, std::string state_dir, std::string runtime_directory)
        : daemon_id_(daemon_id),
          state_dir_(std::move(state_dir)),
          runtime_directory_(std::move(runtime_directory)) {}
    ScratchDirectories(const ScratchDirectories&) = delete;
    ScratchDirectories& operator=(const ScratchDirectories&) = delete;
    ~ScratchDirectories();  // removes them all

    // Returns the path for SUPD_STATE_DIR. `owner` is the Launch's identity. If the directory has another
    // owner, it is set aside and a new one is made.
    Result<std::string> acquire(const std::string& worker, const std::optional<Identity>& owner);

    // Renames the worker's directory after an escalation, so that the next `acquire` gives an empty one. It
    // replaces the one set aside before. Returns the new path, or nothing if the worker has no directory.
    std::optional<std::string> set_aside(const std::string& worker);

    void drop(const std::string& worker);  // removes its directory, and the one set aside

    SavedDirectories save() const { return {roots_}; }
    void restore(const SavedDirectories& saved) { roots_ = saved.roots; }

private:
    Result<std::string> root_for(const std::optional<Identity>& owner);
    Result<std::string> root_below(const std::string& parent, const std::optional<Identity>& owner);

    DaemonId daemon_id_;
    std::string state_dir_;
    std::string runtime_directory_;
    std::vector<std::string> roots_;
};

}  // namespace supd::process
