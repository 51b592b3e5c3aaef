#include "scratch_roots.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "directories.hpp"
#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::process {
namespace {

constexpr std::string_view state_prefix = "supd-state";
constexpr std::string_view previous_prefix = "@previous-";
constexpr std::string_view trash_prefix = "@trash-";

std::string previous_directory(const std::string& root, const std::string& worker) {
    return fmt::format("{}/{}{}", root, previous_prefix, worker);
}

}  // namespace

// No worker's name begins with "@", so a root's entries never clash, and none can be "." or "..".
std::string ScratchRoots::current_directory(const std::string& root, const std::string& worker) {
    return root + (worker.starts_with('.') ? "/@" : "/") + worker;
}

void ScratchRoots::move_to_trash(const std::string& path, const std::string& root) {
    // The time keeps the name apart from those that an earlier daemon has left.
    static std::atomic<uint64_t> count;
    const auto time = std::chrono::system_clock::now().time_since_epoch().count();
    std::string renamed = fmt::format("{}/{}{}-{}", root, trash_prefix, time, ++count);
    if (::rename(path.c_str(), renamed.c_str()) == 0) {
        trash.push_back(std::move(renamed));
    } else if (errno != ENOENT) {  // a full disk can refuse a rename, and the name must be freed
        std::atomic<uint64_t> removed;
        std::ignore = remove_tree(path, removed);
    }
}

Result<std::string> ScratchRoots::root_below(const std::string& parent,
                                             const std::optional<Identity>& owner) {
    for (const std::string& directory : path_prefixes(parent)) {
        if (parent == location_.state_dir) make_directory(directory, search_only_mode);
        if (owner && !can_search(*owner, directory)) {
            return Error{
                fmt::format("uid {} could not reach its state directory through {}; let it search that "
                            "directory, or set another state_dir in [daemon]",
                            owner->uid, printable(directory)),
                EACCES};
        }
    }
    std::string root = daemon_directory(parent, state_prefix, location_.daemon_id);
    if (std::find(roots.begin(), roots.end(), root) != roots.end()) return root;
    std::vector<std::string> stale = stale_directories(parent, state_prefix, location_.daemon_id);
    if (std::erase(stale, root) > 0) {  // an earlier supd had our pid
        for (const std::string& name : list_directory(root))
            move_to_trash(fmt::format("{}/{}", root, name), root);
    } else if (!make_directory(root, search_only_mode)) {
        Error error = errno_error("cannot make a state directory in {}", printable(parent));
        error.message += "; set state_dir in [daemon] to a directory that supd can write";
        return error;
    }
    for (const std::string& path : stale) move_to_trash(path, root);
    roots.push_back(root);
    return root;
}

Result<std::string> ScratchRoots::root_for(const std::optional<Identity>& owner) {
    if (!location_.state_dir.empty()) return root_below(location_.state_dir, owner);
    const Result<std::string> runtime = location_.runtime_directory();
    for (const std::string& parent :
         {runtime ? *runtime : "", std::string{"/run"}, std::string{"/dev/shm"}}) {
        if (parent.empty()) continue;
        if (Result<std::string> root = root_below(parent, owner)) return root;
    }
    return root_below("/tmp", owner);
}

Result<std::string> ScratchRoots::acquire(const std::string& worker, const std::optional<Identity>& owner) {
    std::erase_if(roots, [](const std::string& root) { return !is_own_directory(root); });
    for (const std::string& root : roots) {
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

std::optional<std::string> ScratchRoots::set_aside(const std::string& worker) {
    for (const std::string& root : roots) {
        const std::string directory = current_directory(root, worker);
        if (!is_own_directory(root) || ::access(directory.c_str(), F_OK) < 0) continue;
        std::string previous = previous_directory(root, worker);
        move_to_trash(previous, root);
        if (::rename(directory.c_str(), previous.c_str()) == 0) return previous;
        move_to_trash(directory, root);  // an empty directory matters more than keeping the old one
    }
    return std::nullopt;
}

void ScratchRoots::drop(const std::string& worker) {
    for (const std::string& root : roots) {
        if (!is_own_directory(root)) continue;
        move_to_trash(current_directory(root, worker), root);
        move_to_trash(previous_directory(root, worker), root);
    }
}

ScratchRoots::Found ScratchRoots::scan() {
    Found found;
    for (const std::string& root : roots) {
        const std::vector<std::string> names = list_directory(root);
        found.is_complete = found.is_complete && !names.empty();
        for (const std::string& name : names) {
            if (name.starts_with(trash_prefix)) {
                trash.push_back(fmt::format("{}/{}", root, name));
            } else if (name.starts_with(previous_prefix)) {
                found.paths.try_emplace(name.substr(previous_prefix.size()));
            } else {
                found.paths[name.substr(name.starts_with('@') ? 1 : 0)] = fmt::format("{}/{}", root, name);
            }
        }
    }
    return found;
}

}  // namespace supd::process
