#pragma once

#include <optional>
#include <vector>

#include "proc.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::process {

// The children of supd's first thread, which is the one that adopts orphans.
class OwnChildren {
public:
    // How descendants can be found on this system, or nothing if /proc is unusable. The first call opens the
    // thread's `children` file.
    std::optional<DescendantSearch> search_method(pid_t self);

    // Call only after `search_method` has returned a method. A scan includes the other threads' children.
    std::vector<pid_t> list(pid_t self) const;

private:
    UniqueFd file_;
    std::optional<DescendantSearch> search_method_;
    bool method_known_ = false;
};

}  // namespace supd::process
