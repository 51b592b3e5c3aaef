#pragma once

#include <optional>
#include <string>
#include <vector>

#include "supd/process/family_tag.hpp"
#include "supd/process/identity.hpp"

namespace supd::process {

struct SavedFolders {
    std::vector<std::string> roots;
};

// The `scratch_state` folders, by worker name. Nothing is made until one is asked for.
class ScratchFolders {
public:
    // They go below `state_dir`. If that is empty, they go below the first of `runtime_folder` (which may be
    // empty), /run, /dev/shm and /tmp that supd can write and the worker's user can reach.
    ScratchFolders(DaemonId daemon_id, std::string state_dir, std::string runtime_folder)
        : daemon_id_(daemon_id),
          state_dir_(std::move(state_dir)),
          runtime_folder_(std::move(runtime_folder)) {}
    ScratchFolders(const ScratchFolders&) = delete;
    ScratchFolders& operator=(const ScratchFolders&) = delete;
    ~ScratchFolders();  // removes them all

    // The path for SUPD_STATE_DIR. `owner` is the Launch's identity. A change of owner puts it aside.
    Result<std::string> acquire(const std::string& worker, const std::optional<Identity>& owner);

    // After an escalation: the next `acquire` gives an empty folder. Returns where this one is kept, in
    // place of the one before, or nothing if the worker has none.
    std::optional<std::string> set_aside(const std::string& worker);

    void drop(const std::string& worker);  // its folder, and the one put aside

    SavedFolders save() const { return {roots_}; }
    void restore(const SavedFolders& saved) { roots_ = saved.roots; }

private:
    Result<std::string> root_for(const std::optional<Identity>& owner);
    Result<std::string> root_below(const std::string& parent, const std::optional<Identity>& owner);

    DaemonId daemon_id_;
    std::string state_dir_;
    std::string runtime_folder_;
    std::vector<std::string> roots_;
};

}  // namespace supd::process
