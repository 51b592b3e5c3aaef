#include "watched_folders.hpp"

#include <dirent.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "supd/base/text.hpp"

namespace supd::watch {
namespace {

constexpr uint32_t name_events = IN_CREATE | IN_DELETE | IN_MOVE;
constexpr uint32_t self_events = IN_DELETE_SELF | IN_MOVE_SELF;
// Not IN_CLOSE_WRITE, which a worker causes by its very exit if it has a file open for writing.
constexpr uint32_t all_events = name_events | self_events | IN_MODIFY | IN_ATTRIB;

// Each removal queues an event, and too many at once would overflow the queue.
constexpr size_t most_removals_per_update = 2000;

std::string or_top(const std::string& path) { return path.empty() ? "/" : path; }

std::pair<std::string, std::string> folder_and_name(const std::string& path) {
    const size_t slash = path.rfind('/');
    return {path.substr(0, slash), path.substr(slash + 1)};
}

unsigned char type_of(const std::string& path) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) != 0) return DT_UNKNOWN;
    return IFTODT(status.st_mode);
}

// For a folder that is only on the way to others. IN_DELETE_SELF waits while a process is in a deleted
// folder, so its parent has to tell; but a shared one such as /tmp would wake supd all the time.
uint32_t events_on_the_way(const std::string& folder) {
    struct stat status {};
    const bool is_shared = ::stat(folder.c_str(), &status) == 0 && (status.st_mode & S_ISVTX) != 0;
    return self_events | (is_shared ? 0 : IN_DELETE);
}

// By its ctime, which unlike the mtime a program cannot keep or set back.
Time time_of_change(const struct stat& status) {
    const Duration changed = std::chrono::seconds{status.st_ctim.tv_sec} + Duration{status.st_ctim.tv_nsec};
    const Time now = loop::now();
    return now - (std::chrono::system_clock::now().time_since_epoch() - changed);
}

// "app.out" for "app.out.1".
std::string without_rotation(const std::string& name) {
    const size_t dot = name.find_last_not_of("0123456789");
    return dot != std::string::npos && name[dot] == '.' ? name.substr(0, dot) : name;
}

}  // namespace

Findings WatchedFolders::update(Orders&& orders) {
    if (orders.replaces_ignored) ignored_.clear();
    for (const std::string& path : orders.ignored) {
        auto [folder, name] = folder_and_name(path);
        ignored_.emplace(std::move(name), or_top(folder));
    }
    for (const RequestId id : orders.removed) {
        if (auto removed = trees_.extract(id)) forget(removed.mapped(), "");
    }
    read_events();
    for (auto& [id, tree] : trees_) {
        if (orders.retries && tree.is_incomplete) walk_all(tree, never);
    }
    for (auto& [id, addition] : orders.added) {
        Tree& tree = trees_.emplace(id, Tree{id, std::move(addition.patterns)}).first->second;
        walk_all(tree, addition.since);
        if (std::ranges::none_of(tree.folders, [](const auto& each) { return each.second.has_matches; }))
            findings_.warnings.emplace(id, "no file matches yet");
    }
    remove_unused_watches();
    findings_.is_incomplete =
        std::ranges::any_of(trees_, [](const auto& each) { return each.second.is_incomplete; });
    return std::exchange(findings_, {});
}

void WatchedFolders::walk_all(Tree& tree, Time since) {
    forget(tree, "");
    tree.is_incomplete = false;
    walk(tree, "", tree.patterns.start(), since);
}

// The watch comes before the look, so that a file is either seen or announced. False if the folder is gone.
bool WatchedFolders::walk(Tree& tree, const std::string& path, Progress progress, Time since) {
    if (is_abandoned_) return true;
    const spec::Patterns::NextNames names = tree.patterns.next_names(progress);
    const std::string folder = or_top(path);
    tree.folders[path].progress = std::move(progress);
    const bool is_watched =
        add_watch(tree, path, folder, names.has_others ? all_events : events_on_the_way(folder));
    if (!is_watched && (errno == ENOENT || errno == ENOTDIR)) {
        forget(tree, path);
        return false;
    }
    for (const std::string& name : names.spelled_out) {
        const std::string child = fmt::format("{}/{}", path, name);
        Progress below = tree.patterns.step(tree.folders.at(path).progress, name);
        if (below.empty() || (type_of(child) == DT_DIR && walk(tree, child, std::move(below), since)))
            continue;
        add_watch(tree, path, folder, all_events);
        look_at(tree, path, name, DT_UNKNOWN, since);
    }
    if (!names.has_others || !is_watched) return true;

    // Read to the end first, so that a deep tree does not take a descriptor for each level.
    std::vector<std::pair<std::string, unsigned char>> entries;
    if (DIR* listing = ::opendir(folder.c_str())) {
        while (const dirent* entry = ::readdir(listing)) entries.emplace_back(entry->d_name, entry->d_type);
        ::closedir(listing);
    } else if (const Error error = errno_error("cannot read {}", printable(folder)); error.is_shortage()) {
        tree.is_incomplete = true;
        findings_.warnings.emplace(tree.id, error.message);
    }
    for (const auto& [name, type] : entries) {
        if (name != "." && name != ".." && !names.spelled_out.contains(name))
            look_at(tree, path, name, type, since);
    }
    return true;
}

void WatchedFolders::look_at(Tree& tree, const std::string& folder, const std::string& name,
                             unsigned char type, Time since) {
    const Progress& above = tree.folders.at(folder).progress;
    Progress progress = tree.patterns.step(above, name);
    if (progress.empty()) return;
    const std::string path = fmt::format("{}/{}", folder, name);
    if (type == DT_UNKNOWN) type = type_of(path);
    if (type == DT_LNK) {
        // A wildcard does not follow a link to a folder, which could lead in a circle.
        const bool is_named = tree.patterns.next_names(above).spelled_out.contains(name);
        if (type_of(path + "/.") == DT_DIR) {
            if (!is_named) return;
            type = DT_DIR;
        } else if (is_named || tree.patterns.matches(progress)) {
            follow_link(tree, path);
        }
    }
    if (type != DT_DIR) {
        if (tree.patterns.matches(progress)) look_at_file(tree, folder, name, since);
    } else if (tree.patterns.can_match_below(progress)) {
        walk(tree, path, std::move(progress), since);
    }
}

void WatchedFolders::look_at_file(Tree& tree, const std::string& folder, const std::string& name,
                                  Time since) {
    std::string path = fmt::format("{}/{}", folder, name);
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0 || is_ignored(tree, folder, name)) return;
    if (!S_ISREG(status.st_mode)) {
        special_files_.insert(std::move(path));
        return;
    }
    tree.folders.at(folder).has_matches = true;
    const Time at = since == Time{} ? loop::now() : time_of_change(status);
    // A time in the future comes from another machine's clock, and would count again at each walk.
    if (at > since && at <= loop::now())
        findings_.files.push_back({tree.id, std::move(path), FileChange::other, at});
}

// An editor replaces the file that the link leads to, so a watch on that file itself would not last.
void WatchedFolders::follow_link(Tree& tree, const std::string& path) {
    std::error_code error;
    const std::filesystem::path link{path};
    const std::filesystem::path target = std::filesystem::weakly_canonical(
        link.parent_path() / std::filesystem::read_symlink(link, error), error);
    if (error || !target.has_filename()) return;
    tree.folders[path].linked_name = target.filename();
    add_watch(tree, path, target.parent_path(), all_events);
}

// Adds to the events of an earlier watch. After a failure, errno has the cause.
bool WatchedFolders::add_watch(Tree& tree, const std::string& path, const std::string& folder,
                               uint32_t events) {
    const int watch = ::inotify_add_watch(inotify_.get(), folder.c_str(),
                                          events | IN_MASK_ADD | IN_ONLYDIR | IN_EXCL_UNLINK);
    const int cause = errno;
    if (watch >= 0) {
        // If the folder has been replaced since the earlier watch, an event of that one is on its way.
        if (int& own = tree.folders.at(path).watch; own < 0) own = watch;
        if (tree.folders.at(path).watch == watch) users_[watch].emplace(tree.id, path);
        return true;
    }
    if (cause == ENOSPC) {
        tree.is_incomplete = true;
        findings_.warnings[tree.id] =
            "some changes will be missed, as the kernel's inotify watches have run out; each folder takes "
            "one, so "
            R"(leave out large ones, as with "!build", or run `sudo sysctl fs.inotify.max_user_watches=1048576`)";
    } else if (cause != ENOENT && cause != ENOTDIR && events == all_events) {
        tree.is_incomplete = true;
        findings_.warnings.emplace(
            tree.id, errno_error("cannot watch {}", printable(folder)).message +
                         R"(; let supd read it, or leave it out by a pattern that begins with "!")");
    }
    errno = cause;
    return false;
}

// Drops all that is known at and below the path, and says whether a match was among it.
bool WatchedFolders::forget(Tree& tree, const std::string& path) {
    bool had_matches = false;
    const auto drop = [&](auto entry) {
        had_matches |= entry->second.has_matches;
        if (const auto users = users_.find(entry->second.watch); users != users_.end()) {
            users->second.erase({tree.id, entry->first});
            if (users->second.empty()) unused_watches_.push_back(users_.extract(users).key());
        }
        return tree.folders.erase(entry);
    };
    if (const auto own = tree.folders.find(path); own != tree.folders.end()) drop(own);
    const std::string prefix = path + '/';
    for (auto below = tree.folders.lower_bound(prefix);
         below != tree.folders.end() && below->first.starts_with(prefix);)
        below = drop(below);
    return had_matches;
}

// The events of these removals bring about the next update, which removes more.
void WatchedFolders::remove_unused_watches() {
    for (size_t removed = 0; removed < most_removals_per_update && !unused_watches_.empty();
         unused_watches_.pop_back()) {
        const int watch = unused_watches_.back();
        if (!users_.contains(watch) && ::inotify_rm_watch(inotify_.get(), watch) == 0) ++removed;
    }
}

void WatchedFolders::read_events() {
    int waiting = 0;
    ::ioctl(inotify_.get(), FIONREAD, &waiting);
    if (waiting <= 0) return;
    std::string bytes(static_cast<size_t>(waiting), '\0');
    bytes.resize(
        static_cast<size_t>(std::max<ssize_t>(::read(inotify_.get(), bytes.data(), bytes.size()), 0)));
    findings_.has_read_events = !bytes.empty();
    for (size_t at = 0; at < bytes.size() && !is_abandoned_;) {
        inotify_event event{};
        std::memcpy(&event, &bytes[at], sizeof event);
        const std::string name = event.len > 0 ? &bytes[at + sizeof event] : "";
        at += sizeof event + event.len;
        if ((event.mask & IN_Q_OVERFLOW) != 0) {
            for (auto& [id, tree] : trees_) {
                walk_all(tree, never);
                findings_.files.push_back({id, "", FileChange::other, loop::now()});
            }
        }
        const auto found = users_.find(event.wd);
        if (found == users_.end()) continue;
        const auto users = found->second;  // a copy, since handling the event changes them
        for (const auto& [id, path] : users) {
            if (trees_.at(id).folders.contains(path)) handle(trees_.at(id), path, event.mask, name);
        }
    }
}

void WatchedFolders::handle(Tree& tree, const std::string& path, uint32_t event, const std::string& name) {
    Folder& folder = tree.folders.at(path);
    if ((event & (self_events | IN_UNMOUNT)) != 0)
        return look_again(tree, path, (event & IN_DELETE_SELF) != 0);
    if (!folder.linked_name.empty()) {
        if (name == folder.linked_name) look_again(tree, path, false);
        return;
    }
    const Progress progress = name.empty() ? Progress{} : tree.patterns.step(folder.progress, name);
    if (progress.empty()) return;
    std::string child = fmt::format("{}/{}", path, name);
    if ((event & IN_ISDIR) != 0) {
        if ((event & name_events) != 0) look_again(tree, child, (event & IN_DELETE) != 0);
        return;
    }
    const unsigned char type = type_of(child);
    const bool is_link = type == DT_LNK || tree.folders.contains(child);
    if (is_link && (event & name_events) != 0) look_again(tree, child, false);
    if (!tree.patterns.matches(progress) || is_ignored(tree, path, name)) return;
    if (type == DT_SOCK || type == DT_FIFO) {
        special_files_.insert(std::move(child));
        return;
    }
    if (special_files_.erase(child) > 0 && type == DT_UNKNOWN) return;
    folder.has_matches = true;
    const FileChange change = (event & IN_CREATE) != 0                     ? FileChange::created
                              : (event & (IN_DELETE | IN_MOVED_FROM)) != 0 ? FileChange::removed
                                                                           : FileChange::other;
    findings_.files.push_back({tree.id, std::move(child), change, loop::now()});
}

// A folder or a link has come, gone or been replaced. One that was emptied has had an event for each file.
void WatchedFolders::look_again(Tree& tree, const std::string& path, bool was_emptied) {
    if (path.empty()) return;
    if (forget(tree, path) && !was_emptied)
        findings_.files.push_back({tree.id, path, FileChange::other, loop::now()});
    const auto [folder, name] = folder_and_name(path);
    // If the folder above was only on the way, it must now tell when this one comes back.
    if (tree.patterns.next_names(tree.folders.at(folder).progress).spelled_out.contains(name))
        add_watch(tree, folder, or_top(folder), all_events);
    look_at(tree, folder, name, DT_UNKNOWN, Time{});
}

bool WatchedFolders::is_ignored(const Tree& tree, const std::string& folder, const std::string& name) const {
    const auto is_listed_as = [&](const std::string& listed_name) {
        const auto [first, last] = ignored_.equal_range(listed_name);
        return std::any_of(first, last, [&](const auto& each) {
            std::error_code error;
            return std::filesystem::equivalent(each.second, or_top(folder), error);
        });
    };
    return (is_listed_as(name) || is_listed_as(without_rotation(name))) &&
           !tree.patterns.next_names(tree.folders.at(folder).progress).spelled_out.contains(name);
}

}  // namespace supd::watch
