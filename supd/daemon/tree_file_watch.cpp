#include "tree_file_watch.hpp"

namespace supd::daemon {

void TreeFileWatch::follow(const std::string& file, const config::InputFiles& inputs, bool has_failed,
                           Time since) {
    std::set<std::string> paths{inputs.paths.begin(), inputs.paths.end()};
    std::set<std::string> patterns{inputs.patterns.begin(), inputs.patterns.end()};
    paths.insert(file);
    if (has_failed) {
        paths.insert(paths_.begin(), paths_.end());
        patterns.insert(patterns_.begin(), patterns_.end());
    }
    if (request_ && paths == paths_ && patterns == patterns_) return;
    paths_ = std::move(paths);
    patterns_ = std::move(patterns);
    const watch::RequestId added =
        watcher_.add({.directory = file.substr(0, std::max<size_t>(file.rfind('/'), 1)),
                      .patterns = {patterns_.begin(), patterns_.end()},
                      .paths = {paths_.begin(), paths_.end()},
                      .since = since,
                      .changed = [this](const watch::Change& change) { changed_(change.files); },
                      .warn = warn_});
    if (const auto earlier = std::exchange(request_, added)) watcher_.remove(*earlier);
}

}  // namespace supd::daemon
