#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "supd/loop/blocking_call.hpp"

namespace supd::watch {

// A burst of changes that is over.
struct Change {
    std::string files;  // in words: "app.py", or "app.py and 2 other files"
    Time at{};          // of the last one
};

struct Request {
    std::string directory;              // absolute; patterns, paths and the names in a Change start from it
    std::vector<std::string> patterns;  // see spec::Patterns
    std::vector<std::string> paths;     // with no wildcards; they need not exist yet
    Time since = loop::now();           // a file that was written after this time counts as changed
    std::function<void(const Change&)> changed;
    std::function<void(const std::string&)> warn;  // with the cause and the cure
};

using RequestId = uint64_t;
class WatchedFolders;
struct ChangedFile;
struct Findings;
struct Orders;

// Watches files by inotify, with one descriptor for all requests and none without any. Folders are read away
// from the loop. A callback may add and remove requests, but must not destroy the Watcher.
class Watcher {
public:
    explicit Watcher(loop::Loop& loop);
    Watcher(const Watcher&) = delete;
    Watcher& operator=(const Watcher&) = delete;
    ~Watcher();

    RequestId add(Request request);
    void remove(RequestId id);

    // A wildcard no longer matches this file, nor its rotated copies.
    void ignore(const std::string& path);
    // Wildcards match again the files that `ignore` has not been given since the last call of this.
    void expire_ignored();

    // Whether some folder could not be watched. `retry` does nothing otherwise.
    bool is_incomplete() const { return is_incomplete_; }
    void retry();

private:
    struct Burst {
        struct File {
            std::string path;
            bool is_new = false;
        };
        std::vector<File> files;
        Time began = never;
        Time due = never;
        Time last_change{};
    };
    struct Entry {
        Request request;
        Burst burst;
        std::string warning;  // the last one, which is not repeated
    };

    Result<> open();
    void close();
    void order_all_ignored();
    void update();
    void updated(Time began, const Result<Findings>& findings);
    void start_afresh(Time began);
    static void add_to_burst(Burst& burst, const ChangedFile& file);
    static Change change_of(const Burst& burst, const std::string& directory);
    void warn(RequestId id, const std::string& message);

    loop::Loop& loop_;
    std::map<RequestId, Entry> entries_;
    RequestId last_id_ = 0;
    std::map<std::string, bool> ignored_;          // true if it was given since `expire_ignored`
    std::set<std::string> ignored_during_update_;  // which may find them, as it has not been told
    std::unique_ptr<Orders> orders_;               // for the next update
    std::shared_ptr<WatchedFolders> folders_;      // while there is an `update_`, only its thread uses them
    loop::BlockingCall update_;
    loop::Watch events_;
    loop::Timer next_update_;
    bool is_incomplete_ = false;
};

}  // namespace supd::watch
