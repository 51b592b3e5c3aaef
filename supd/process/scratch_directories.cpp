#include "supd/process/scratch_directories.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "directories.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

constexpr std::string_view state_prefix = "supd-state";
constexpr mode_t search_only_mode = 0711;

// No worker's name begins with "@", so these paths never clash, and none can be "." or "..".
std::string current_directory(const std::string& root, const std::string& worker) {
    return root + (worker.starts_with('.') ? "/@" : "/") + worker;
}
std::string previous_directory(const std::string& root, const std::string& worker) {
    return root + "/@previous-" + worker;
}

// `path` and the directories above it, from the top.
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

// Gives the directory exactly `mode`, whatever the umask is.
bool make_directory(const std::string& path, mode_t mode) {
    const mode_t old_umask = ::umask(0);
    const bool made = ::mkdir(path.c_str(), mode) == 0;
    ::umask(old_umask);
    return made;
}

}  // namespace

ScratchDirectories::~ScratchDirectories() {
    for (const std::string& root : roots_) {
        if (is_own_directory(root)) remove_tree(root);
    }
}

Result<std::string> ScratchDirectories::root_below(const std::string& parent,
                                                   const std::optional<Identity>& owner) {
    for (const std::string& directory : path_prefixes(parent)) {
        if (parent == state_dir_) make_directory(directory, search_only_mode);
        if (owner && !can_search(*owner, directory)) {
            return Error{
                fmt::format("uid {} could not reach its state directory through {}; let it search that "
                            "directory, or set another state_dir in [daemon]",
                            owner->uid, printable(directory)),
                EACCES};
        }
    }
    std::string root = daemon_directory(parent, state_prefix, daemon_id_);
    if (std::find(roots_.begin(), roots_.end(), root) != roots_.end()) return root;
    for (const std::string& stale : stale_directories(parent, state_prefix, daemon_id_)) remove_tree(stale);
    if (!make_directory(root, search_only_mode)) {
        Error error = errno_error("cannot make a state directory in {}", printable(parent));
        error.message += "; set state_dir in [daemon] to a directory that supd can write";
        return error;
    }
    roots_.push_back(root);
    return root;
}

Result<std::string> ScratchDirectories::root_for(const std::optional<Identity>& owner) {
    if (!state_dir_.empty()) return root_below(state_dir_, owner);
    for (const std::string& parent : {runtime_directory_, std::string{"/run"}, std::string{"/dev/shm"}}) {
        if (parent.empty()) continue;
        if (Result<std::string> root = root_below(parent, owner)) return root;
    }
    return root_below("/tmp", owner);
}

Result<std::string> ScratchDirectories::acquire(const std::string& worker,
                                                const std::optional<Identity>& owner) {
    std::erase_if(roots_, [](const std::string& root) { return !is_own_directory(root); });
    for (const std::string& root : roots_) {
        std::string directory = current_directory(root, worker);
        struct stat status {};
        if (::lstat(directory.c_str(), &status) < 0) continue;
        if (status.st_uid == (owner ? owner->uid : ::geteuid())) return directory;
        set_aside(worker);
    }
    const Result<std::string> root = root_for(owner);
    if (!root) return root.error();
    std::string directory = current_directory(*root, worker);
    if (!make_directory(directory, S_IRWXU) ||
        (owner && ::lchown(directory.c_str(), owner->uid, owner->gid) < 0)) {
        Error error = errno_error("cannot make the state directory {}", printable(directory));
        ::rmdir(directory.c_str());
        return error;
    }
    return directory;
}

std::optional<std::string> ScratchDirectories::set_aside(const std::string& worker) {
    for (const std::string& root : roots_) {
        const std::string directory = current_directory(root, worker);
        if (!is_own_directory(root) || ::access(directory.c_str(), F_OK) < 0) continue;
        std::string previous = previous_directory(root, worker);
        remove_tree(previous);
        if (::rename(directory.c_str(), previous.c_str()) == 0) return previous;
        remove_tree(directory);  // an empty directory matters more than keeping the old one
    }
    return std::nullopt;
}

void ScratchDirectories::drop(const std::string& worker) {
    for (const std::string& root : roots_) {
        if (!is_own_directory(root)) continue;
        remove_tree(current_directory(root, worker));
        remove_tree(previous_directory(root, worker));
    }
}

}  // namespace supd::process
