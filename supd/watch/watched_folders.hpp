#pragma once

#include <sys/inotify.h>

#include <atomic>
#include <chrono>
#include <map>
#include <set>

#include "supd/base/unique_fd.hpp"
#include "supd/spec/patterns.hpp"
#include "supd/watch/watcher.hpp"

namespace supd::watch {

struct Orders {
    struct Addition {
        spec::Patterns patterns;
        Time since;
    };
    std::map<RequestId, Addition> added;
    std::vector<RequestId> removed;
    std::vector<std::string> ignored;
    bool replaces_ignored = false;
    bool retries = false;

    bool is_empty() const { return added.empty() && removed.empty() && ignored.empty() && !retries; }
};

enum class FileChange : uint8_t { created, removed, other };

struct ChangedFile {
    RequestId request = 0;
    std::string path;  // empty if the kernel has dropped events
    FileChange change = FileChange::other;
    Time at{};
};

struct Findings {
    std::vector<ChangedFile> files;
    std::map<RequestId, std::string> warnings;
    bool has_read_events = false;
    bool is_incomplete = false;
};

// Keeps an inotify watch on each folder that can hold a match, and turns their events into changed files.
// Any call may block on a file system.
class WatchedFolders {
public:
    explicit WatchedFolders(UniqueFd inotify) : inotify_(std::move(inotify)) {}

    Findings update(Orders&& orders);
    // Ends a walk early. Only this may be called while another thread is in `update`.
    void abandon() { is_abandoned_ = true; }

private:
    using Progress = spec::Patterns::Progress;

    // Or a symbolic link to a file, whose watch is on the folder of that file.
    struct Folder {
        int watch = -1;
        Progress progress;
        std::string linked_name;
        bool has_matches = false;
    };
    struct Tree {
        RequestId id = 0;
        spec::Patterns patterns;
        std::map<std::string, Folder> folders;  // by path, where "" is the top of the file system
        bool is_incomplete = false;
    };

    // A walk reports the files that were written after `since`: all with Time{}, and none with `never`.
    void walk_all(Tree& tree, Time since);
    bool walk(Tree& tree, const std::string& path, Progress progress, Time since);
    void look_at(Tree& tree, const std::string& folder, const std::string& name, unsigned char type,
                 Time since);
    void look_at_file(Tree& tree, const std::string& folder, const std::string& name, Time since);
    void follow_link(Tree& tree, const std::string& path);
    bool add_watch(Tree& tree, const std::string& path, const std::string& folder, uint32_t events);
    bool forget(Tree& tree, const std::string& path);
    void remove_unused_watches();

    void read_events();
    void handle(Tree& tree, const std::string& path, uint32_t event, const std::string& name);
    void look_again(Tree& tree, const std::string& path, bool was_emptied);
    bool is_ignored(const Tree& tree, const std::string& folder, const std::string& name) const;

    UniqueFd inotify_;
    std::atomic<bool> is_abandoned_ = false;
    std::map<RequestId, Tree> trees_;
    // Several requests, and several paths, can lead to one folder, and the kernel gives it a single watch.
    std::map<int, std::set<std::pair<RequestId, std::string>>> users_;
    std::vector<int> unused_watches_;
    std::multimap<std::string, std::string> ignored_;  // the folders, by the name of the file
    std::set<std::string> special_files_;              // a socket cannot be told from a file once it is gone
    Findings findings_;
};

}  // namespace supd::watch
