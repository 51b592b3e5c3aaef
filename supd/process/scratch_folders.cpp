#include "supd/process/scratch_folders.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "folders.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

constexpr std::string_view state_kind = "supd-state";
constexpr mode_t passable = 0711;

// No name begins with "@", so these never clash, and none can be "." or "..".
std::string current_folder(const std::string& root, const std::string& worker) {
    return root + (worker.starts_with('.') ? "/@" : "/") + worker;
}
std::string aside_folder(const std::string& root, const std::string& worker) {
    return root + "/@previous-" + worker;
}

// `path` and the folders above it, from the top.
std::vector<std::string> way_to(const std::string& path) {
    std::vector<std::string> folders;
    for (size_t end = 0; end != std::string::npos;) {
        end = path.find('/', end + 1);
        folders.push_back(path.substr(0, end));
    }
    return folders;
}

bool can_pass(const Identity& who, const std::string& folder) {
    struct stat status {};
    if (who.uid == 0 || ::stat(folder.c_str(), &status) < 0) return true;
    const bool in_group = status.st_gid == who.gid ||
                          std::find(who.groups.begin(), who.groups.end(), status.st_gid) != who.groups.end();
    return (status.st_mode & (status.st_uid == who.uid ? S_IXUSR : in_group ? S_IXGRP : S_IXOTH)) != 0;
}

// Whatever the umask is.
bool make_folder(const std::string& path, mode_t mode) {
    const mode_t usual = ::umask(0);
    const bool made = ::mkdir(path.c_str(), mode) == 0;
    ::umask(usual);
    return made;
}

}  // namespace

ScratchFolders::~ScratchFolders() {
    for (const std::string& root : roots_) {
        if (is_own_folder(root)) remove_tree(root);
    }
}

Result<std::string> ScratchFolders::root_below(const std::string& parent,
                                               const std::optional<Identity>& owner) {
    for (const std::string& folder : way_to(parent)) {
        if (parent == state_dir_) make_folder(folder, passable);
        if (owner && !can_pass(*owner, folder)) {
            return Error{fmt::format("uid {} could not reach its state folder through {}; let it search that "
                                     "folder, or set another state_dir in [daemon]",
                                     owner->uid, printable(folder)),
                         EACCES};
        }
    }
    std::string root = daemon_directory(parent, state_kind, daemon_id_);
    if (std::find(roots_.begin(), roots_.end(), root) != roots_.end()) return root;
    for (const std::string& stale : stale_folders(parent, state_kind, daemon_id_)) remove_tree(stale);
    if (!make_folder(root, passable)) {
        Error error = errno_error("cannot make a state folder in {}", printable(parent));
        error.message += "; set state_dir in [daemon] to a folder that supd can write";
        return error;
    }
    roots_.push_back(root);
    return root;
}

Result<std::string> ScratchFolders::root_for(const std::optional<Identity>& owner) {
    if (!state_dir_.empty()) return root_below(state_dir_, owner);
    for (const std::string& parent : {runtime_folder_, std::string{"/run"}, std::string{"/dev/shm"}}) {
        if (parent.empty()) continue;
        if (Result<std::string> root = root_below(parent, owner)) return root;
    }
    return root_below("/tmp", owner);
}

Result<std::string> ScratchFolders::acquire(const std::string& worker, const std::optional<Identity>& owner) {
    std::erase_if(roots_, [](const std::string& root) { return !is_own_folder(root); });
    for (const std::string& root : roots_) {
        std::string folder = current_folder(root, worker);
        struct stat status {};
        if (::lstat(folder.c_str(), &status) < 0) continue;
        if (status.st_uid == (owner ? owner->uid : ::geteuid())) return folder;
        set_aside(worker);
    }
    const Result<std::string> root = root_for(owner);
    if (!root) return root.error();
    std::string folder = current_folder(*root, worker);
    if (!make_folder(folder, S_IRWXU) || (owner && ::lchown(folder.c_str(), owner->uid, owner->gid) < 0)) {
        Error error = errno_error("cannot make the state folder {}", printable(folder));
        ::rmdir(folder.c_str());
        return error;
    }
    return folder;
}

std::optional<std::string> ScratchFolders::set_aside(const std::string& worker) {
    for (const std::string& root : roots_) {
        const std::string folder = current_folder(root, worker);
        if (!is_own_folder(root) || ::access(folder.c_str(), F_OK) < 0) continue;
        std::string aside = aside_folder(root, worker);
        remove_tree(aside);
        if (::rename(folder.c_str(), aside.c_str()) == 0) return aside;
        remove_tree(folder);  // a clean start matters more than the evidence
    }
    return std::nullopt;
}

void ScratchFolders::drop(const std::string& worker) {
    for (const std::string& root : roots_) {
        if (!is_own_folder(root)) continue;
        remove_tree(current_folder(root, worker));
        remove_tree(aside_folder(root, worker));
    }
}

}  // namespace supd::process
