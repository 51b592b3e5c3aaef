#pragma once

#include <string>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::control {

// Keeps a second supd from running the same tree when the socket's file cannot: that may have been deleted,
// or the tree file's name may lead to another release by now. It holds names in the abstract socket
// namespace, which nobody can delete, and which the kernel frees with the process.
class SocketLock {
public:
    // Fails only if another supd of this user holds it. With `is_listed` it also holds the socket's
    // protocol::listing_name.
    static Result<SocketLock> take(const std::string& socket, const std::string& tree_file,
                                   bool is_listed = false);

private:
    std::vector<UniqueFd> names_;
};

}  // namespace supd::control
