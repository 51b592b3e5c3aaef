#include "own_children.hpp"

#include <fcntl.h>

#include <array>

#include "supd/base/result.hpp"

namespace supd::process {

std::optional<DescendantSearch> OwnChildren::search_method(pid_t self) {
    if (method_known_) return search_method_;
    // This fails if /proc belongs to another PID namespace, where no thread of ours has this number.
    file_.reset(::open(fmt::format("/proc/self/task/{}/children", self).c_str(), O_RDONLY | O_CLOEXEC));
    method_known_ = file_ || !Error{{}, errno}.is_shortage();
    if (file_) {
        search_method_ = DescendantSearch::children_file;
    } else if (method_known_ && proc_is_ours()) {
        search_method_ = DescendantSearch::scan;
    }
    return search_method_;
}

std::vector<pid_t> OwnChildren::list(pid_t self) const {
    std::vector<pid_t> pids;
    if (!file_) {
        for (const Process& process : all_processes()) {
            if (process.parent == self) pids.push_back(process.pid);
        }
        return pids;
    }
    // The buffer is smaller than the kernel's own, so a short read means the end of the file.
    std::array<char, 2048> part;
    std::string text;
    for (ssize_t count = part.size(); count == static_cast<ssize_t>(part.size());) {
        count = ::pread(file_.get(), part.data(), part.size(), static_cast<off_t>(text.size()));
        if (count > 0) text.append(part.data(), static_cast<size_t>(count));
    }
    if (!text.empty()) append_pids(text, pids);
    return pids;
}

}  // namespace supd::process
