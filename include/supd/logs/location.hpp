#pragma once

#include <string>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::logs {

// Where the path of a log file leads. Calls that use `directory` and `name` cannot be diverted by a later
// change to the path. The file itself need not exist.
struct Location {
    UniqueFd directory;
    std::string name;
    std::string real_path;      // with no symbolic link, except for those of /proc
    bool path_is_link = false;  // the last component of the original path is a symbolic link
    bool name_is_link = false;  // `name` is a link of /proc, such as self/fd/1, which only Linux can follow
    bool others_can_write = false;  // to `directory`
};

// Follows every link, and creates nothing.
Result<Location> locate(const std::string& path);

// For reopening a file that was last at `real_path`, which may be empty. Creates missing directories. A link
// that another user could have planted is refused, unless the path still leads to `real_path`.
Result<Location> locate_again(const std::string& path, const std::string& real_path);

}  // namespace supd::logs
