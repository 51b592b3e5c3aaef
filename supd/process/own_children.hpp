#pragma once

#include <optional>
#include <vector>

#include "proc.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::process {

// The children of supd's first thread, which is the one that adopts orphans.
class OwnChildren {
public:
    // How descendants can be found here, or nothing if /proc cannot tell. The first call opens the list.
    std::optional<DescendantSearch> search_method(pid_t self);

    // Once `search_method` has found a way. A scan gives the other threads' children too.
    std::vector<pid_t> list(pid_t self) const;

private:
    UniqueFd file_;
    std::optional<DescendantSearch> search_method_;
    bool method_known_ = false;
};

}  // namespace supd::process
