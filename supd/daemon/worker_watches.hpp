#pragma once

#include <map>
#include <optional>
#include <set>

#include "post_event.hpp"
#include "settings.hpp"
#include "supd/engine/query.hpp"
#include "supd/logs/logs.hpp"
#include "supd/watch/watcher.hpp"

namespace supd::daemon {

// Watches the files that the workers' `watch` names, each from its first start on, and posts FilesChanged.
// It has no state to save: a new daemon looks for files that are newer than State::watched_since.
class WorkerWatches {
public:
    struct Dependencies {
        loop::Loop& loop;
        const PostEvent& post;
        const engine::State& state;
        logs::Logs& logs;
        const Settings& settings;
        const spec::Daemon& daemon_keys;
    };

    explicit WorkerWatches(Dependencies uses) : uses_(uses) {}

    void worker_starts(engine::Run run);
    // With `--dev`, a worker that has no `watch` has its source files watched from then on, until a reload.
    void worker_crashed(const std::string& name, Time now);
    void specs_changed();
    void forget(const std::string& worker);
    void stop();

private:
    // Workers that watch the same share a walk, and hear of a change at the same moment.
    using Files = std::pair<std::string, std::vector<std::string>>;  // a directory, and patterns
    struct Group {
        watch::RequestId request = 0;
        std::set<std::string> workers;
    };

    Files files_of(const engine::Node& worker) const;
    void follow(engine::NodeId id, Time since);
    void warn(const Group& group, const std::string& message);
    void ignore_files_of(const engine::Node& worker);
    void ignore_own_files();

    Dependencies uses_;
    std::optional<watch::Watcher> watcher_;
    std::map<Files, Group> groups_;
    std::map<std::string, std::map<Files, Group>::iterator> group_of_;
    size_t starts_since_expiry_ = 0;
};

}  // namespace supd::daemon
