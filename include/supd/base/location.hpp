#pragma once

#include <sys/types.h>

#include <string>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd {

// Where a path leads. Calls that use `directory` and `name` cannot be diverted by a later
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

// Refuses a link that another user could have planted, and creates nothing.
Result<Location> locate_safely(const std::string& path);

// For reopening a file that was last at `real_path`, which may be empty. Creates missing directories. A link
// that another user could have planted is refused, unless the path still leads to `real_path`.
Result<Location> locate_again(const std::string& path, const std::string& real_path);

// Opens the file that is there, but no hard link that another user could have planted. The error has no path.
Result<UniqueFd> open_safely(const Location& location, int flags, mode_t mode = 0);

// As `read_file`, but through no link that another user could have planted.
Result<std::string> read_file_safely(const std::string& path, size_t limit);

}  // namespace supd
