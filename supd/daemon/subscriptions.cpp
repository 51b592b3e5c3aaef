#include "subscriptions.hpp"

namespace supd::daemon {
namespace {

std::string line_json(logs::WallTime time, std::string_view name, std::string_view message) {
    JsonWriter json;
    json.begin_object().field("time", format_wall_time(time)).field("name", name).field("message", message);
    return json.end_object().take();
}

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
        if (id != engine::no_node) return false;
        server_.fail(
            subscriber.client, protocol::ErrorCode::failed,
            fmt::format("{} left the tree before it was {}", subscriber.name, name_of(subscriber.state)));
        return true;
    });
}

// As in Erlang, a monitor on what is already down fires at once.
void Subscriptions::monitor(control::ClientId client, engine::NodeId id) {
    const engine::Node& node = state_.nodes[id];
    if (!engine::is_down(node)) return subscribers_.ends.push_back({client, node.name});
    server_.reply(client, report::message_json({.name = node.name, .reason = describe(node.exit)}));
}

void Subscriptions::events(control::ClientId client, const std::vector<report::HistoryEntry>& past) {
    for (const report::HistoryEntry& each : past)
        server_.past_item(client, report::event_json(each.time, each.event));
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

void Subscriptions::logs(control::ClientId client, engine::NodeId id, size_t lines, bool follow) {
    const std::string& top = state_.nodes[id].name;
    const auto accepts = [&](std::string_view name) { return is_output_of(top, name); };
    for (const logs::Line& line : logs_.recent_matching(accepts, lines)) {
        server_.past_item(client, line_json(line.time, line.name, line.message));
    }
    if (!follow) return server_.reply(client);
    subscribers_.output.push_back({client, top});
    follow_output();
}

void Subscriptions::follow_output() {
    if (subscribers_.output.empty()) return logs_.follow(nullptr);
    logs_.follow([this](logs::WallTime time, std::string_view name, std::string_view message) {
        std::string json;
        for (const Subscriber& subscriber : subscribers_.output) {
            if (!is_output_of(subscriber.name, name)) continue;
            if (json.empty()) json = line_json(time, name, message);
            server_.item(subscriber.client, json);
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
    for (const Subscriber& subscriber : subscribers_.output) server_.reply(subscriber.client);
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
