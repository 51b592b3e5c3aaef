#pragma once

#include <optional>

#include "supd/config/config.hpp"
#include "supd/watch/watcher.hpp"

namespace supd::daemon {

// For `--dev`: tells when a file that the tree was read from has changed.
class TreeFileWatch {
public:
    using Tell = std::function<void(const std::string&)>;

    // `changed` gets the files' names in words.
    TreeFileWatch(loop::Loop& loop, Tell changed, Tell warn)
        : watcher_(loop), changed_(std::move(changed)), warn_(std::move(warn)) {}

    // After each read of `file`, which began at `since`. One that has failed may not have reached all its
    // files.
    void follow(const std::string& file, const config::InputFiles& inputs, bool has_failed, Time since);

private:
    watch::Watcher watcher_;
    Tell changed_;
    Tell warn_;
    std::set<std::string> paths_;
    std::set<std::string> patterns_;
    std::optional<watch::RequestId> request_;
};

}  // namespace supd::daemon
