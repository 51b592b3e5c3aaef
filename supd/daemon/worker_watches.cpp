#include "worker_watches.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "supd/base/text.hpp"

namespace supd::daemon {
namespace {

// Where the fix of a worker with no `watch` may be saved. Other files, such as a database, change all the
// time, and installed packages would use up the user's inotify watches.
constexpr auto source_patterns = std::to_array<const char*>(
    {"**/*.{py,js,mjs,cjs,jsx,ts,tsx,rb,php,go,rs,ex,exs,erl,java,kt,c,cpp,lua,pl,sh}",
     "**/*.{toml,yaml,yml,ini,conf}", "!**/.*", "!**/{site-packages,vendor,target,_build}"});

}  // namespace

void WorkerWatches::worker_starts(engine::Run run) {
    const auto since = uses_.state.watched_since.find(run.node);
    if (since != uses_.state.watched_since.end()) {
        follow(run.node, since->second);
        if (watcher_) watcher_->retry();
    }
    if (const engine::Node* node = watcher_ ? node_of(uses_.state, run) : nullptr) ignore_files_of(*node);
    // Each of a pool's jobs may have a log file of its own, and the list must not grow with them.
    constexpr size_t least_starts_between_expiries = 500;
    if (!watcher_ || ++starts_since_expiry_ < least_starts_between_expiries + uses_.state.nodes.size())
        return;
    starts_since_expiry_ = 0;
    watcher_->expire_ignored();
    ignore_own_files();
}

void WorkerWatches::worker_crashed(const std::string& name, Time now) {
    const engine::NodeId id = uses_.settings.dev ? find(uses_.state, name) : engine::no_node;
    if (id == engine::no_node) return;
    const engine::Node& worker = uses_.state.nodes[id];
    if (worker.spec->worker && worker.spec->worker->watch.empty() && worker.pending_start) follow(id, now);
}

void WorkerWatches::specs_changed() {
    // The earliest first, as the first worker of a group decides how far back its walk looks.
    std::set<std::pair<Time, engine::NodeId>> watching;
    for (const auto& [id, since] : uses_.state.watched_since) watching.emplace(since, id);
    for (const auto& [since, id] : watching) follow(id, since);
    for (auto next = group_of_.begin(); next != group_of_.end();) {
        const std::string worker = (next++)->first;
        if (!uses_.state.watched_since.contains(find(uses_.state, worker))) forget(worker);
    }
    if (watcher_) ignore_own_files();
}

void WorkerWatches::forget(const std::string& worker) {
    const auto entry = group_of_.extract(worker);
    if (!entry) return;
    Group& group = entry.mapped()->second;
    group.workers.erase(worker);
    if (!group.workers.empty()) return;
    watcher_->remove(group.request);
    groups_.erase(entry.mapped());
}

void WorkerWatches::stop() {
    while (!group_of_.empty()) forget(std::string{group_of_.begin()->first});
}

WorkerWatches::Files WorkerWatches::files_of(const engine::Node& worker) const {
    const spec::Worker& keys = *worker.spec->worker;
    Files files{spec::for_instance(keys.exec_context.directory, instance_id(worker)), {}};
    std::error_code error;
    if (files.first.empty()) files.first = uses_.settings.linked_directory;
    if (files.first.empty()) files.first = std::filesystem::current_path(error);
    for (const std::string& pattern : keys.watch)
        files.second.push_back(spec::for_instance(pattern, instance_id(worker)));
    if (keys.watch.empty()) files.second.assign(source_patterns.begin(), source_patterns.end());
    return files;
}

void WorkerWatches::follow(engine::NodeId id, Time since) {
    const engine::Node& worker = uses_.state.nodes[id];
    const Files files = files_of(worker);
    if (const auto known = group_of_.find(worker.name);
        known != group_of_.end() && known->second->first == files)
        return;
    forget(worker.name);
    if (is_shutting_down(uses_.state)) return;
    if (files.first.empty()) {
        return uses_.logs.log(fmt::format(
            "warning: watch of {}: supd's own directory has been deleted; set the worker's directory",
            worker.name));
    }
    if (!watcher_) {
        watcher_.emplace(uses_.loop);
        ignore_own_files();
    }
    const auto [entry, is_new] = groups_.try_emplace(files);
    Group& group = entry->second;
    group.workers.insert(worker.name);
    group_of_.emplace(worker.name, entry);
    if (!is_new) return;
    const auto changed = [this, &group,
                          has_watch = !worker.spec->worker->watch.empty()](const watch::Change& change) {
        // Whoever has saved the file awaits an answer, also from a try that the backoff has begun anyway.
        // With no `watch` the failing run may have written it, as a compiler does, so that is left to the
        // engine.
        for (const std::string& name : group.workers) {
            if (has_watch) uses_.logs.log_briefly({.step = logs::RunStep::request, .topic = {.child = name}});
        }
        uses_.post(
            engine::FilesChanged{{group.workers.begin(), group.workers.end()}, change.files, change.at});
    };
    group.request = watcher_->add({.directory = files.first,
                                   .patterns = files.second,
                                   .since = since,
                                   .changed = changed,
                                   .warn = [this, &group](const std::string& text) { warn(group, text); }});
}

void WorkerWatches::warn(const Group& group, const std::string& message) {
    const std::vector<std::string> workers{group.workers.begin(), group.workers.end()};
    const std::string cure = fmt::format(", and then `supctl restart {}`", shell_quote(workers.front()));
    uses_.logs.log(fmt::format("warning: watch of {}: {}{}", list_in_words(workers), message,
                               watcher_->is_incomplete() ? cure : ""));
}

// Each restart writes to these, and so would bring about the next one.
void WorkerWatches::ignore_files_of(const engine::Node& worker) {
    const spec::ExecContext& exec = worker.spec->worker->exec_context;
    for (const std::string& path :
         {exec.output.path, exec.error_output ? exec.error_output->path : "", exec.pid_file})
        watcher_->ignore(spec::for_instance(path, instance_id(worker)));
}

void WorkerWatches::ignore_own_files() {
    for (const engine::Node& node : uses_.state.nodes) {
        if (node.spec && node.spec->worker) ignore_files_of(node);
    }
    watcher_->ignore(uses_.daemon_keys.history_file);
    if (uses_.daemon_keys.log_file) watcher_->ignore(uses_.daemon_keys.log_file->path);
    std::error_code error;
    for (const char* stream : {"/proc/self/fd/1", "/proc/self/fd/2"})
        watcher_->ignore(std::filesystem::read_symlink(stream, error));
}

}  // namespace supd::daemon
