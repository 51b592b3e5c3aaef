#include "orphan_list.hpp"

#include <fcntl.h>
#include <sched.h>

#include <array>

#include "supd/base/result.hpp"

namespace supd::process {

std::optional<DescendantSearch> OrphanList::search_method() {
    if (method_known_) return search_method_;
    if (proc_is_ours()) {
        file_.reset(
            ::open(fmt::format("/proc/{0}/task/{0}/children", parent_).c_str(), O_RDONLY | O_CLOEXEC));
        if (!file_ && Error{{}, errno}.is_shortage()) return std::nullopt;
        search_method_ = file_ ? DescendantSearch::children_file : DescendantSearch::scan;
    }
    method_known_ = true;
    return search_method_;
}

std::string OrphanList::read_to_end() {
    // The buffer is smaller than the kernel's own, so a short read means the end of the file.
    std::array<char, 2048> part;
    std::string text;
    for (ssize_t count = part.size(); count == static_cast<ssize_t>(part.size());) {
        count = ::pread(file_.get(), part.data(), part.size(), offset_);
        if (count <= 0) break;
        text.append(part.data(), static_cast<size_t>(count));
        offset_ += count;
    }
    return text;
}

std::vector<pid_t> OrphanList::read() {
    std::vector<pid_t> pids;
    if (!file_) {
        for (const Process& process : all_processes()) {
            if (process.parent == parent_) pids.push_back(process.pid);
        }
        return pids;
    }
    // A read during which the keeper reaps can skip a child. The bound is for a keeper that is suspended.
    constexpr int max_tries = 100;
    for (int tries = 0; tries < max_tries; ++tries) {
        const uint32_t sequence = reap_sequence_ != nullptr ? reap_sequence_->load() : 0;
        if (std::exchange(sequence_at_offset_, std::nullopt) != sequence) offset_ = 0;
        pids.clear();
        append_pids(read_to_end(), pids);
        if (reap_sequence_ == nullptr) break;
        if (sequence % 2 == 0 && *reap_sequence_ == sequence) {
            sequence_at_offset_ = sequence;
            break;
        }
        ::sched_yield();
    }
    return pids;
}

}  // namespace supd::process
