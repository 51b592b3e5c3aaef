#pragma once

#include <memory>
#include <optional>
#include <string>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/process/family_tag.hpp"

namespace supd::process {

// A cgroup v2 directory below supd's own cgroup, with a child cgroup for each slot. No controller is enabled,
// so supd need not move itself to a leaf.
class Cgroups {
public:
    // Fails, saying why, unless supd's cgroup has been delegated to it.
    static Result<std::unique_ptr<Cgroups>> create(const DaemonId& daemon_id);

    explicit Cgroups(std::string directory) : directory_(std::move(directory)) {}
    Cgroups(const Cgroups&) = delete;
    Cgroups& operator=(const Cgroups&) = delete;
    ~Cgroups();

    const std::string& directory() const { return directory_; }

    // Opens the slot's cgroup.procs, creating the cgroup if needed. The child joins by writing to it.
    Result<UniqueFd> open_procs_file(Slot slot) const;
    std::optional<Slot> slot_of(pid_t pid) const;
    void kill(Slot slot) const;

private:
    std::string directory_;
};

// The pids.max of supd's own cgroup v2, if there is one.
std::optional<size_t> cgroup_process_limit();

}  // namespace supd::process
