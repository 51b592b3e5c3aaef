#include "supd/watch/watcher.hpp"

#include <sys/eventfd.h>

#include <algorithm>

#include "supd/base/text.hpp"
#include "watched_folders.hpp"

namespace supd::watch {
namespace {

// A burst is over after a quiet time. One save is soon over, and a long checkout has longer gaps too.
constexpr Duration least_quiet_time = 150ms;
constexpr Duration most_quiet_time = 500ms;
constexpr Duration longest_burst = 5s;

// A busy log file in a watched folder must not cost an update for each of its lines.
constexpr Duration pause_after_other_files = 20ms;
constexpr Duration pause_after_shortage = 1s;
constexpr size_t most_counted_files = 100;

std::string file_in_words(std::string_view path, std::string_view directory) {
    if (path.empty()) return "more files than the kernel could list";
    if (directory.ends_with('/')) directory.remove_suffix(1);
    if (path.starts_with(directory) && path.substr(directory.size()).starts_with('/'))
        path.remove_prefix(directory.size() + 1);
    return printable(path);
}

}  // namespace

Watcher::Watcher(loop::Loop& loop)
    : loop_(loop), orders_(std::make_unique<Orders>()), next_update_(loop, [this] { update(); }) {}

Watcher::~Watcher() { close(); }

RequestId Watcher::add(Request request) {
    const RequestId id = ++last_id_;
    orders_->added.emplace(
        id, Orders::Addition{{request.directory, request.patterns, request.paths}, request.since});
    entries_.emplace(id, Entry{std::move(request)});
    next_update_.start(0s);
    return id;
}

void Watcher::remove(RequestId id) {
    entries_.erase(id);
    if (orders_->added.erase(id) == 0) orders_->removed.push_back(id);
    entries_.empty() ? close() : next_update_.start(0s);
}

void Watcher::ignore(const std::string& path) {
    if (!path.starts_with('/') || !ignored_.insert_or_assign(path, true).second) return;
    orders_->ignored.push_back(path);
    if (update_) ignored_during_update_.insert(path);
}

void Watcher::expire_ignored() {
    std::erase_if(ignored_, [](const auto& each) { return !each.second; });
    for (auto& [path, is_recent] : ignored_) is_recent = false;
    order_all_ignored();
}

void Watcher::order_all_ignored() {
    orders_->replaces_ignored = true;
    orders_->ignored.clear();
    for (const auto& [path, is_recent] : ignored_) orders_->ignored.push_back(path);
}

void Watcher::retry() {
    if (!is_incomplete_) return;
    orders_->retries = true;
    next_update_.start(0s);
}

Result<> Watcher::open() {
    UniqueFd inotify{::inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
    if (!inotify) {
        Error error = errno_error("no change will be seen, as inotify cannot be used");
        // The kernel gives the same error when supd has no descriptor to spare.
        if (error.code != EMFILE || !UniqueFd{::eventfd(0, EFD_CLOEXEC)}) return error;
        return failure(
            "no change will be seen, as the kernel's inotify instances have run out; close other programs "
            "that "
            "watch files, or run `sudo sysctl fs.inotify.max_user_instances=1024`");
    }
    auto events = loop::Watch::create(loop_, inotify.get(), loop::none, [this](unsigned) { update(); });
    if (!events) return events.error();
    events_ = std::move(*events);
    folders_ = std::make_shared<WatchedFolders>(std::move(inotify));
    return {};
}

// Closing an inotify descriptor waits some milliseconds for the kernel.
void Watcher::close() {
    next_update_.stop();
    events_ = {};
    update_ = {};
    ignored_during_update_.clear();
    is_incomplete_ = false;
    *orders_ = {};
    order_all_ignored();
    if (!folders_) return;
    folders_->abandon();
    auto release = [folders = std::move(folders_)]() mutable {
        folders.reset();
        return Result<>{};
    };
    loop::BlockingCall::start(loop_, std::move(release), [](const Result<>&) {}).detach();
}

void Watcher::update() {
    if (update_) return;
    if (const Result<> opened = folders_ ? Result<>{} : open(); !opened) {
        is_incomplete_ = true;
        if (opened.error().is_shortage()) next_update_.start(pause_after_shortage);
        for (RequestId id = 1; id <= last_id_; ++id) warn(id, opened.error().message);
        return;
    }
    events_.set_interest(loop::none);
    update_ = loop::BlockingCall::start(
        loop_,
        [folders = folders_, orders = std::exchange(*orders_, {})]() mutable -> Result<Findings> {
            return folders->update(std::move(orders));
        },
        [this, began = loop::now()](const Result<Findings>& findings) { updated(began, findings); });
}

void Watcher::updated(Time began, const Result<Findings>& findings) {
    update_ = {};
    const std::set<std::string> ignored = std::exchange(ignored_during_update_, {});
    if (!findings) return start_afresh(began);
    is_incomplete_ = findings->is_incomplete;
    for (const ChangedFile& file : findings->files) {
        if (const auto found = entries_.find(file.request);
            found != entries_.end() && !ignored.contains(file.path))
            add_to_burst(found->second.burst, file);
    }
    const bool pauses = findings->has_read_events && findings->files.empty();
    events_.set_interest(pauses ? loop::none : loop::readable);
    Time next = !orders_->is_empty() ? began : pauses ? loop::now() + pause_after_other_files : never;

    // Only a burst that was due before the events were read is known to be over.
    std::map<RequestId, Change> changes;
    for (auto& [id, entry] : entries_) {
        if (entry.burst.due > began) {
            next = std::min(next, entry.burst.due);
        } else if (const Burst burst = std::exchange(entry.burst, {}); !burst.files.empty()) {
            changes.emplace(id, change_of(burst, entry.request.directory));
        }
    }
    next_update_.start_at(next);
    for (const auto& [id, message] : findings->warnings) warn(id, message);
    for (const auto& [id, change] : changes) {
        if (!entries_.contains(id)) continue;
        const auto changed = entries_.at(id).request.changed;  // a copy, since it may remove its request
        changed(change);
    }
}

// An update that had no thread or memory may have done any part of its work.
void Watcher::start_afresh(Time began) {
    close();
    for (const auto& [id, entry] : entries_) {
        const Request& request = entry.request;
        const Time since = std::max(request.since, began - pause_after_shortage);
        orders_->added.emplace(id,
                               Orders::Addition{{request.directory, request.patterns, request.paths}, since});
    }
    next_update_.start(pause_after_shortage);
}

void Watcher::add_to_burst(Burst& burst, const ChangedFile& file) {
    const Time now = loop::now();
    burst.began = std::min(burst.began, now);
    const Duration quiet_time = std::min(least_quiet_time + (now - burst.began), most_quiet_time);
    burst.due = std::min(now + quiet_time, burst.began + longest_burst);
    burst.last_change = std::max(burst.last_change, file.at);
    if (burst.files.size() > most_counted_files) return;
    const auto known = std::ranges::find(burst.files, file.path, &Burst::File::path);
    if (known == burst.files.end()) {
        burst.files.push_back({file.path, file.change == FileChange::created});
    } else if (known->is_new && file.change == FileChange::removed) {
        burst.files.erase(known);  // a temporary file, such as an editor renames over the real one
    }
}

Change Watcher::change_of(const Burst& burst, const std::string& directory) {
    const size_t others = burst.files.size() - 1;
    std::string files = file_in_words(burst.files.front().path, directory);
    if (others > 0)
        files +=
            " and " + (others < most_counted_files ? count_of(others, "other file") : "many other files");
    return {std::move(files), burst.last_change};
}

void Watcher::warn(RequestId id, const std::string& message) {
    const auto found = entries_.find(id);
    if (found == entries_.end() || std::exchange(found->second.warning, message) == message) return;
    const auto callback = found->second.request.warn;  // a copy, since it may remove its request
    callback(message);
}

}  // namespace supd::watch
