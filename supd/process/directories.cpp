#include "directories.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "proc.hpp"
#include "supd/base/result.hpp"
#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/process/leftovers.hpp"

namespace supd::process {
namespace {

struct CloseDirectory {
    void operator()(DIR* directory) const { ::closedir(directory); }
};
using OpenDirectory = std::unique_ptr<DIR, CloseDirectory>;

// Null at the end.
const char* next_name(const OpenDirectory& directory) {
    while (const dirent* entry = directory ? ::readdir(directory.get()) : nullptr) {
        const std::string_view name = entry->d_name;
        if (name != "." && name != "..") return entry->d_name;
    }
    return nullptr;
}

Result<> remove_entry(int parent, const char* name, dev_t device, int depth, std::atomic<uint64_t>& removed) {
    constexpr int max_depth = 256;
    if (::unlinkat(parent, name, 0) == 0 || ::unlinkat(parent, name, AT_REMOVEDIR) == 0) {
        ++removed;
        return {};
    }
    UniqueFd fd{::openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    if (!fd && Error{{}, errno}.is_shortage()) return errno_error("cannot open {}", printable(name));
    struct stat status {};
    if (!fd || ::fstat(fd.get(), &status) < 0 || status.st_dev != device || depth == max_depth) return {};
    if ((status.st_mode & S_IWUSR) == 0) ::fchmod(fd.get(), S_IRWXU);
    const OpenDirectory directory{::fdopendir(fd.get())};
    if (!directory) return errno_error("cannot read {}", printable(name));
    const int inside = fd.release();
    // Some file systems skip entries when others are removed during the reading, so it is read again.
    for (int readings_left = 32;; ::rewinddir(directory.get())) {
        const uint64_t removed_before = removed;
        while (const char* entry = next_name(directory)) {
            if (Result<> done = remove_entry(inside, entry, device, depth + 1, removed); !done) return done;
        }
        if (::unlinkat(parent, name, AT_REMOVEDIR) == 0) break;
        if (errno != ENOTEMPTY || removed == removed_before || --readings_left == 0) return {};
    }
    ++removed;
    return {};
}

std::string daemon_directory_prefix(std::string_view kind, const DaemonId& daemon_id) {
    return fmt::format("{}-{:05x}-", kind, daemon_id.socket_hash);
}

}  // namespace

std::vector<std::string> list_directory(const std::string& directory) {
    const OpenDirectory opened{::opendir(directory.c_str())};
    std::vector<std::string> names;
    while (const char* name = next_name(opened)) names.emplace_back(name);
    return names;
}

std::vector<std::string> path_prefixes(const std::string& path) {
    std::vector<std::string> directories;
    for (size_t end = 0; end != std::string::npos;) {
        end = path.find('/', end + 1);
        directories.push_back(path.substr(0, end));
    }
    return directories;
}

bool can_search(const Identity& identity, const std::string& directory) {
    struct stat status {};
    if (identity.uid == 0 || ::stat(directory.c_str(), &status) < 0) return true;
    const bool in_group =
        status.st_gid == identity.gid ||
        std::find(identity.groups.begin(), identity.groups.end(), status.st_gid) != identity.groups.end();
    return (status.st_mode & (status.st_uid == identity.uid ? S_IXUSR : in_group ? S_IXGRP : S_IXOTH)) != 0;
}

bool make_directory(const std::string& path, mode_t mode) {
    if (::mkdir(path.c_str(), mode) < 0) return false;
    const UniqueFd fd{::open(path.c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    struct stat status {};
    if (fd && ::fstat(fd.get(), &status) == 0 &&
        ((status.st_mode & ACCESSPERMS) == mode ||
         ::fchmod(fd.get(), mode | (status.st_mode & S_ISGID)) == 0)) {
        return true;
    }
    const int cause = errno;
    ::rmdir(path.c_str());
    errno = cause;
    return false;
}

bool is_own_directory(const std::string& path) {
    struct stat status {};
    return ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == ::geteuid();
}

Result<> remove_tree(const std::string& path, std::atomic<uint64_t>& removed) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) < 0) return {};
    return remove_entry(AT_FDCWD, path.c_str(), status.st_dev, 0, removed);
}

std::string daemon_directory(const std::string& parent, std::string_view kind, const DaemonId& daemon_id) {
    return fmt::format("{}/{}{}", parent, daemon_directory_prefix(kind, daemon_id), daemon_id.pid);
}

std::vector<std::string> stale_directories(const std::string& parent, std::string_view kind,
                                           const DaemonId& daemon_id) {
    const std::string prefix = daemon_directory_prefix(kind, daemon_id);
    std::vector<std::string> stale;
    for (const std::string& name : list_directory(parent)) {
        if (!name.starts_with(prefix)) continue;
        const pid_t pid = parse_number<pid_t>(name.substr(prefix.size())).value_or(0);
        if (pid <= 0 || (pid != daemon_id.pid && !has_exited(pid))) continue;
        std::string path = fmt::format("{}/{}", parent, name);
        if (is_own_directory(path)) stale.push_back(std::move(path));
    }
    return stale;
}

}  // namespace supd::process
