#include "subscriptions.hpp"

#include <algorithm>

#include "log_items.hpp"
#include "supd/logs/format.hpp"

namespace supd::daemon {
namespace {

class PastEvents : public control::PastItems {
public:
    explicit PastEvents(std::vector<report::HistoryEntry> entries) : entries_(std::move(entries)) {}

    size_t left() const override { return entries_.size() - taken_; }
    size_t memory_used() const override { return entries_.size() * sizeof(report::HistoryEntry); }
    std::string take_json() override {
        const report::HistoryEntry& entry = entries_[taken_++];
        return report::event_json(entry.time, entry.event, entry.order);
    }

private:
    std::vector<report::HistoryEntry> entries_;
    size_t taken_ = 0;
};

}  // namespace

void Subscriptions::events(control::ClientId client, const request::Events& request,
                           const report::History& history) {
    NameSet tops{request.names.begin(), request.names.end()};
    const bool resumes = request.from_sequence != 0;
    std::vector<report::HistoryEntry> past =
        history.last(tops.empty() && !resumes ? request.recent : SIZE_MAX);
    // A child that has left the tree is known for as long as an event of it is kept.
    std::set<std::string_view> remembered;
    for (const report::HistoryEntry& entry : past) remembered.insert(entry.event.name);
    for (const std::string& name : request.names) {
        if (resumes || engine::find(state_, name) != engine::no_node || remembered.contains(name)) continue;
        return server_.fail(client, protocol::ErrorCode::no_such_name, no_such_child(state_, name).message);
    }
    const uint64_t next = history.last_order + 1;
    const uint64_t from = resumes ? std::min(request.from_sequence, next) : next;
    const auto first_wanted = [&] {
        return std::ranges::lower_bound(past, from, {}, &report::HistoryEntry::order);
    };
    const uint64_t forgotten = next - from - static_cast<uint64_t>(past.end() - first_wanted());
    if (forgotten > 0) server_.missed(client, forgotten);
    std::erase_if(past, [&](const auto& entry) { return !tops.empty() && !is_within(tops, entry.event); });
    past.erase(past.begin(),
               first_wanted() - std::min<ptrdiff_t>(request.recent, first_wanted() - past.begin()));
    server_.past_items(client, std::make_unique<PastEvents>(std::move(past)));
    subscribers_.events.push_back({client, std::move(tops)});
}

void Subscriptions::publish(report::WallTime time, const report::Event& event, uint64_t sequence) {
    std::string json;
    for (const EventSubscriber& subscriber : subscribers_.events) {
        if (!subscriber.names.empty() && !is_within(subscriber.names, event)) continue;
        if (json.empty()) json = report::event_json(time, event, sequence);
        server_.item(subscriber.client, json);
    }
    for (const OutputSubscriber& subscriber : subscribers_.output) {
        if (subscriber.wants_events && !event.routine && is_within(subscriber.names, event))
            server_.item(subscriber.client, log_item(time, event));
    }
    if (event.kind == report::EventKind::ended) waits_.child_ended(event);
}

// The child may have left the tree since. An event that an older release has kept lists no supervisors.
bool Subscriptions::is_within(const NameSet& tops, const report::Event& event) const {
    const auto is_top = [&](const std::string& name) { return tops.contains(name); };
    return std::ranges::any_of(event.supervisors, is_top) || is_within(tops, event.name);
}

// Root also has what is no longer in the tree.
bool Subscriptions::is_within(const NameSet& tops, std::string_view name) const {
    if (tops.contains(name) || tops.contains(state_.nodes[engine::root_node].name)) return true;
    for (engine::NodeId id = engine::find(state_, name); id != engine::no_node;
         id = state_.nodes[id].parent) {
        if (tops.contains(state_.nodes[id].name)) return true;
    }
    return false;
}

void Subscriptions::logs(control::ClientId client, const std::vector<engine::NodeId>& ids,
                         const request::Logs& request, const report::History& history) {
    NameSet tops;
    for (const engine::NodeId id : ids) tops.insert(state_.nodes[id].name);
    const auto accepts = [&](std::string_view name) { return is_within(tops, name); };
    const logs::WallTime since = request.since.empty()
                                     ? logs::WallTime{}
                                     : logs::WallTime::clock::now() - *parse_duration(request.since);

    const bool is_one_worker = ids.size() == 1 && state_.nodes[ids.front()].spec->worker;
    logs::Replay whole = is_one_worker ? logs_.replay(*tops.begin(), request.lines, since)
                                       : logs_.replay_matching(accepts, request.lines, since);
    std::vector<LogItem> others;
    for (const logs::Line& line :
         request.unfinished ? logs_.unfinished(accepts) : std::vector<logs::Line>{}) {
        if (line.time >= since) others.push_back({line.time, log_item(line)});
    }
    for (const logs::Notice& notice : logs_.notices()) {
        if (request.events && notice.time >= since && accepts(notice.child))
            others.push_back({notice.time, log_item(notice)});
    }
    const bool needs_merging = !others.empty();
    for (const report::HistoryEntry& entry : history.last(request.events ? SIZE_MAX : 0)) {
        if (entry.time >= since && is_within(tops, entry.event))
            others.push_back({entry.time, log_item(entry.time, entry.event)});
    }
    if (needs_merging) std::ranges::stable_sort(others, {}, &LogItem::time);
    server_.past_items(client, past_log_items(std::move(whole), std::move(others), request.lines));
    if (!request.follow) return server_.reply(client);
    subscribers_.output.push_back({client, *tops.begin(), request.unfinished, tops, request.events});
    follow_output();
}

void Subscriptions::follow_output() {
    if (subscribers_.output.empty()) {
        logs_.follow_notices(nullptr);
        return logs_.follow(nullptr);
    }
    logs_.follow_notices([this](const logs::Notice& notice) {
        for (const OutputSubscriber& subscriber : subscribers_.output) {
            if (subscriber.wants_events && is_within(subscriber.names, notice.child))
                server_.item(subscriber.client, log_item(notice));
        }
    });
    logs_.follow([this](logs::WallTime time, std::string_view name, std::string_view lines,
                        logs::StandardStream stream) {
        const bool is_unfinished = !lines.ends_with('\n');
        std::vector<control::ClientId> followers;
        for (const OutputSubscriber& subscriber : subscribers_.output) {
            if (is_unfinished && !subscriber.wants_unfinished) continue;
            if (is_within(subscriber.names, name)) followers.push_back(subscriber.client);
        }
        while (!followers.empty() && !lines.empty()) {
            const std::string json = log_item(
                {time, std::string{name}, std::string{logs::take_line(lines)}, is_unfinished, stream});
            for (const control::ClientId client : followers) server_.item(client, json);
        }
    });
}

void Subscriptions::remove(control::ClientId client) {
    const auto is_it = [client](const auto& subscriber) { return subscriber.client == client; };
    waits_.remove(client);
    std::erase_if(subscribers_.events, is_it);
    if (std::erase_if(subscribers_.output, is_it) > 0) follow_output();
}

void Subscriptions::end_all() {
    for (const OutputSubscriber& subscriber : subscribers_.output) server_.reply(subscriber.client);
    for (const EventSubscriber& subscriber : subscribers_.events) server_.reply(subscriber.client);
    waits_.end_all();
    subscribers_ = {};
}

Subscribers Subscriptions::save() const {
    Subscribers saved = subscribers_;
    saved.states = waits_.save_waits();
    saved.ends = waits_.save_monitors();
    return saved;
}

void Subscriptions::restore(Subscribers subscribers) {
    waits_.restore(std::exchange(subscribers.states, {}), std::exchange(subscribers.ends, {}));
    subscribers_ = std::move(subscribers);
    for (OutputSubscriber& subscriber : subscribers_.output) subscriber.names.insert(subscriber.name);
    follow_output();
}

}  // namespace supd::daemon
