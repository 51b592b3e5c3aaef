#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "supd/process/family_tag.hpp"

namespace supd::process {

// Without "." and "..". Empty if the directory cannot be read.
std::vector<std::string> list_directory(const std::string& directory);

// In a shared directory such as /tmp, another user can take a name before us, or once a cleaner has freed it.
bool is_own_directory(const std::string& path);

// Removes what it can. Follows no symbolic link and enters no other file system, since a worker that
// could write there may have fewer rights than supd.
void remove_tree(const std::string& path);

// "PARENT/KIND-PLACE-PID"
std::string daemon_directory(const std::string& parent, std::string_view kind, const DaemonId& daemon_id);

// Such directories of our own user that a dead supd on the same socket left, or an earlier holder of our pid.
std::vector<std::string> stale_directories(const std::string& parent, std::string_view kind,
                                           const DaemonId& daemon_id);

}  // namespace supd::process
