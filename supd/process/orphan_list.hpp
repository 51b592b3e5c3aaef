#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "proc.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::process {

// The children of the subreaper, to which orphans fall. That is the keeper, whose list is usually empty.
// After a recovery or an upgrade it holds the workers too, and reading it whole after each exit would take
// quadratic time. But the kernel only appends to it, so until the keeper next reaps, its end is enough.
class OrphanList {
public:
    // `reap_sequence` is the keeper's. Without one, every read is whole.
    OrphanList(pid_t parent, const std::atomic<uint32_t>* reap_sequence)
        : parent_(parent), reap_sequence_(reap_sequence) {}

    pid_t parent() const { return parent_; }

    // How descendants can be found on this system, or nothing if /proc is unusable. The first call opens the
    // `children` file.
    std::optional<DescendantSearch> search_method();

    // The children that have come since the last call, and perhaps older ones too. Call it only after
    // `search_method` has returned a method.
    std::vector<pid_t> read();
    void read_whole_next_time() { sequence_at_offset_.reset(); }

private:
    std::string read_to_end();

    pid_t parent_;
    const std::atomic<uint32_t>* reap_sequence_;
    UniqueFd file_;
    off_t offset_ = 0;
    std::optional<uint32_t> sequence_at_offset_;
    std::optional<DescendantSearch> search_method_;
    bool method_known_ = false;
};

}  // namespace supd::process
