#include "subscriptions.hpp"

#include "supd/logs/format.hpp"

namespace supd::daemon {
namespace {

std::string line_json(logs::WallTime time, std::string_view name, std::string_view message,
                      bool is_unfinished) {
    JsonWriter json;
    json.begin_object().field("time", format_wall_time(time)).field("name", name).field("message", message);
    if (is_unfinished) json.field("unfinished", true);
    return json.end_object().take();
}

// The last `count` of the whole lines and the unfinished ones, merged by time.
class PastLines : public control::PastItems {
public:
    PastLines(logs::Replay replay, std::vector<logs::Line> unfinished, size_t count)
        : replay_(std::move(replay)), unfinished_(std::move(unfinished)) {
        for (const logs::Line& line : unfinished_) unfinished_bytes_ += sizeof line + line.message.size();
        while (PastLines::left() > count) take();
    }

    size_t left() const override { return replay_.left() + unfinished_.size() - unfinished_taken_; }
    size_t memory_used() const override { return replay_.memory_used() + unfinished_bytes_; }
    std::string take_json() override {
        const logs::Line line = take();
        return line_json(line.time, line.name, line.message, line.is_unfinished);
    }

private:
    logs::Line take() {
        const bool unfinished_is_next =
            unfinished_taken_ < unfinished_.size() &&
            (replay_.left() == 0 || unfinished_[unfinished_taken_].time < replay_.next_time());
        return unfinished_is_next ? std::move(unfinished_[unfinished_taken_++]) : replay_.take();
    }

    logs::Replay replay_;
    std::vector<logs::Line> unfinished_;
    size_t unfinished_taken_ = 0;
    size_t unfinished_bytes_ = 0;
};

class PastEvents : public control::PastItems {
public:
    explicit PastEvents(std::vector<report::HistoryEntry> entries) : entries_(std::move(entries)) {}

    size_t left() const override { return entries_.size() - taken_; }
    size_t memory_used() const override { return entries_.size() * sizeof(report::HistoryEntry); }
    std::string take_json() override {
        const report::HistoryEntry& entry = entries_[taken_++];
        return report::event_json(entry.time, entry.event);
    }

private:
    std::vector<report::HistoryEntry> entries_;
    size_t taken_ = 0;
};

}  // namespace

void Subscriptions::wait(control::ClientId client, engine::NodeId id, engine::Status status) {
    subscribers_.states.push_back({client, state_.nodes[id].name, status});
    state_changed();
}

void Subscriptions::state_changed() {
    std::erase_if(subscribers_.states, [&](const StateSubscriber& subscriber) {
        const engine::NodeId id = engine::find(state_, subscriber.name);
        // An instance that is stopped leaves the tree at the same moment.
        const auto status = id == engine::no_node ? engine::Status::stopped : status_of(state_.nodes[id]);
        if (status == subscriber.state) {
            server_.reply(subscriber.client);
            return true;
        }
        const bool job_has_failed =
            subscriber.state == engine::Status::done && status == engine::Status::failed;
        if (id != engine::no_node && !job_has_failed) return false;
        server_.fail(subscriber.client, protocol::ErrorCode::failed,
                     job_has_failed ? fmt::format("{} has failed: it {}", subscriber.name,
                                                  describe(state_.nodes[id].exit))
                                    : fmt::format("{} left the tree before it was {}", subscriber.name,
                                                  name_of(subscriber.state)));
        return true;
    });
}

// As in Erlang, a monitor on what is already down fires at once.
void Subscriptions::monitor(control::ClientId client, engine::NodeId id) {
    const engine::Node& node = state_.nodes[id];
    if (!engine::is_down(node)) return subscribers_.ends.push_back({client, node.name});
    server_.reply(client, report::message_json({.name = node.name, .reason = describe(node.exit)}));
}

void Subscriptions::events(control::ClientId client, std::vector<report::HistoryEntry> past) {
    server_.past_items(client, std::make_unique<PastEvents>(std::move(past)));
    subscribers_.events.push_back({client});
}

void Subscriptions::publish(report::WallTime time, const report::Event& event) {
    if (!subscribers_.events.empty()) {
        const std::string json = report::event_json(time, event);
        for (const Subscriber& subscriber : subscribers_.events) server_.item(subscriber.client, json);
    }
    if (event.kind != report::EventKind::ended) return;
    std::erase_if(subscribers_.ends, [&](const Subscriber& subscriber) {
        if (subscriber.name != event.name) return false;
        server_.reply(subscriber.client,
                      report::message_json({.pid = event.pid, .name = event.name, .reason = event.reason}));
        return true;
    });
}

bool Subscriptions::is_output_of(std::string_view top, std::string_view name) const {
    if (top == name || top == state_.nodes[engine::root_node].name) return true;
    const engine::NodeId above = engine::find(state_, top);
    return above != engine::no_node && engine::is_within(state_, engine::find(state_, name), above);
}

void Subscriptions::logs(control::ClientId client, engine::NodeId id, const request::Logs& request) {
    const std::string& top = state_.nodes[id].name;
    const auto accepts = [&](std::string_view name) { return is_output_of(top, name); };
    const bool is_worker = static_cast<bool>(state_.nodes[id].spec->worker);
    logs::Replay whole =
        is_worker ? logs_.replay(top, request.lines) : logs_.replay_matching(accepts, request.lines);
    auto unfinished = request.unfinished ? logs_.unfinished(accepts) : std::vector<logs::Line>{};
    server_.past_items(client,
                       std::make_unique<PastLines>(std::move(whole), std::move(unfinished), request.lines));
    if (!request.follow) return server_.reply(client);
    subscribers_.output.push_back({client, top, request.unfinished});
    follow_output();
}

void Subscriptions::follow_output() {
    if (subscribers_.output.empty()) return logs_.follow(nullptr);
    logs_.follow([this](logs::WallTime time, std::string_view name, std::string_view lines) {
        const bool is_unfinished = !lines.ends_with('\n');
        std::vector<control::ClientId> followers;
        for (const OutputSubscriber& subscriber : subscribers_.output) {
            if (is_unfinished && !subscriber.wants_unfinished) continue;
            if (is_output_of(subscriber.name, name)) followers.push_back(subscriber.client);
        }
        while (!followers.empty() && !lines.empty()) {
            const std::string json = line_json(time, name, logs::take_line(lines), is_unfinished);
            for (const control::ClientId client : followers) server_.item(client, json);
        }
    });
}

void Subscriptions::remove(control::ClientId client) {
    const auto is_it = [client](const auto& subscriber) { return subscriber.client == client; };
    std::erase_if(subscribers_.states, is_it);
    std::erase_if(subscribers_.ends, is_it);
    std::erase_if(subscribers_.events, is_it);
    if (std::erase_if(subscribers_.output, is_it) > 0) follow_output();
}

void Subscriptions::end_all() {
    for (const OutputSubscriber& subscriber : subscribers_.output) server_.reply(subscriber.client);
    for (const Subscriber& subscriber : subscribers_.events) server_.reply(subscriber.client);
    for (const Subscriber& subscriber : subscribers_.ends) {
        server_.fail(subscriber.client, protocol::ErrorCode::failed,
                     fmt::format("supd ended before {} did", subscriber.name));
    }
    for (const StateSubscriber& subscriber : subscribers_.states) {
        server_.fail(subscriber.client, protocol::ErrorCode::failed,
                     fmt::format("supd ended before {} was {}", subscriber.name, name_of(subscriber.state)));
    }
    subscribers_ = {};
}

void Subscriptions::restore(Subscribers subscribers) {
    subscribers_ = std::move(subscribers);
    follow_output();
}

}  // namespace supd::daemon
