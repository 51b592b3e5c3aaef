#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "supd/loop/blocking_queues.hpp"
#include "supd/process/family_tag.hpp"
#include "supd/process/identity.hpp"
#include "supd/process/saved_resources.hpp"

namespace supd::process {

// The directories go below `state_dir`. If that is empty, they go below the first of the runtime directory,
// /run, /dev/shm and /tmp that supd can write and the worker's user can reach.
struct ScratchLocation {
    DaemonId daemon_id;
    std::string state_dir;
    std::function<Result<std::string>()> runtime_directory;  // called on another thread
};

class ScratchRoots;

// The `scratch_state` directories, by worker name. Each is created on first use. Requests take effect in the
// order in which they were made. Deletions have a queue of their own, so no request waits for one.
class ScratchDirectories {
public:
    ScratchDirectories(loop::BlockingQueues& queues, ScratchLocation location, OnResourceChange on_change,
                       std::function<void(const std::string& worker, const std::string& path)> on_set_aside);
    ScratchDirectories(const ScratchDirectories&) = delete;
    ScratchDirectories& operator=(const ScratchDirectories&) = delete;

    // `owner` is the Launch's identity. If the directory has another owner, it is set aside and a new one is
    // made.
    loop::BlockingQueues::Ticket acquire(const std::string& worker, const std::optional<Identity>& owner,
                                         std::function<void(Result<>)> done);
    // For SUPD_STATE_DIR, once `acquire` has succeeded.
    Result<std::string> path_of(const std::string& worker) const;

    // `set_aside` renames the worker's directory after an escalation, so that the next `acquire` gives an
    // empty one. It replaces the one set aside before. `drop` removes them both.
    void dispose(const std::string& worker, Disposal disposal);

    void remove_all();  // and cancels the requests that have not begun
    uint64_t entries_removed() const { return *entries_removed_; }

    SavedDirectories save() const;
    void restore(const SavedDirectories& saved);  // finishes the disposals and deletions that were cut off

private:
    struct PendingDisposal {
        Disposal disposal = Disposal::set_aside;
        size_t steps = 0;
    };

    template <typename Work, typename Done>
    loop::BlockingQueues::Ticket push(loop::BlockingQueues::Kind kind, Work work, Done done);
    void push_disposal(const std::string& worker, Disposal disposal);
    void record(const ScratchRoots& changed);
    void delete_later(const std::string& path);
    void remove_root(const std::string& root);

    loop::BlockingQueues& queues_;
    ScratchLocation location_;
    OnResourceChange on_change_;
    std::function<void(const std::string&, const std::string&)> on_set_aside_;
    std::vector<std::string> roots_;
    std::map<std::string, std::string> paths_;  // of each worker that may have a directory; empty if unknown
    bool knows_all_workers_ = true;             // false after `restore`, until the roots have been read
    std::map<std::string, PendingDisposal> disposals_;
    std::shared_ptr<std::atomic<uint64_t>> entries_removed_ = std::make_shared<std::atomic<uint64_t>>();
};

}  // namespace supd::process
