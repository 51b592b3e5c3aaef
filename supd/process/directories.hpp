#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/process/family_tag.hpp"
#include "supd/process/identity.hpp"

namespace supd::process {

// The names of the entries, without "." and "..". Empty if the directory cannot be read.
std::vector<std::string> list_directory(const std::string& directory);

// `path` and the directories above it, from the top.
std::vector<std::string> path_prefixes(const std::string& path);

// True also if there is no such directory.
bool can_search(const Identity& identity, const std::string& directory);

inline constexpr mode_t search_only_mode = 0711;

// Gives the directory exactly `mode`, whatever the umask is.
bool make_directory(const std::string& path, mode_t mode);

// Whether `path` is a directory that supd's user owns. In a shared directory such as /tmp, another user can
// create the name first, or after a cleaner has removed it.
bool is_own_directory(const std::string& path);

// Removes what it can. Follows no symbolic link and enters no other file system, since a worker that
// could write there may have fewer rights than supd. Counts the entries in `removed` as it goes. Fails only
// for a shortage, after which another try may remove more.
Result<> remove_tree(const std::string& path, std::atomic<uint64_t>& removed);

// "PARENT/KIND-HASH-PID"
std::string daemon_directory(const std::string& parent, std::string_view kind, const DaemonId& daemon_id);

// Those named like `daemon_directory`, and owned by supd's user, that were left by a dead supd on the same
// socket, or by an earlier one with our pid.
std::vector<std::string> stale_directories(const std::string& parent, std::string_view kind,
                                           const DaemonId& daemon_id);

}  // namespace supd::process
