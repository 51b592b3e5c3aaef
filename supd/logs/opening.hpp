#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "supd/base/location.hpp"
#include "supd/logs/file_settings.hpp"

// The ways in which a log file is opened. Each of these calls may hang.
namespace supd::logs {

// 0 if nothing is there. A last symbolic link is not followed.
mode_t file_type_at(const std::string& path, int directory = AT_FDCWD);
struct stat status_of(int fd);

// Follows every link, and makes the missing directories.
Result<UniqueFd> open_or_create(const std::string& path, const FileSettings& settings);

// A file that has to be created gets the permissions of `old_fd`, unless that is -1.
Result<UniqueFd> open_at(const Location& location, int old_fd, const FileSettings& settings);

// A socket cannot be opened through a path such as /dev/fd/3, so its descriptor is copied. The result is
// empty for any other path or file. It is an error if the path names a descriptor that supd did not inherit.
Result<UniqueFd> copy_inherited_socket(const std::string& path);

}  // namespace supd::logs
