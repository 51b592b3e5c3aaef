#include "audience.hpp"

#include "supd/base/text.hpp"
#include "workers.hpp"

namespace supd::daemon {
namespace {

std::string line_json(logs::WallTime time, std::string_view name, std::string_view message) {
    return fmt::format(R"({{"time":"{}","name":{},"message":{}}})", format_wall_time(time), json_quote(name),
                       json_quote(message));
}

}  // namespace

void Audience::wait(control::ClientId client, engine::NodeId id, const std::string& state) {
    watchers_.states.push_back({client, host_.state.nodes[id].name, state});
    state_changed();
}

void Audience::state_changed() {
    std::erase_if(watchers_.states, [&](const StateWatcher& watcher) {
        const engine::NodeId id = engine::find(host_.state, watcher.name);
        // An instance that is stopped leaves the tree at the same moment.
        const auto status =
            id == engine::no_node ? engine::Status::stopped : status_of(host_.state.nodes[id]);
        if (name_of(status) == watcher.state) {
            server_.reply(watcher.client);
            return true;
        }
        if (id != engine::no_node) return false;
        server_.fail(watcher.client, protocol::ErrorCode::failed,
                     fmt::format("{} left the tree before it was {}", watcher.name, watcher.state));
        return true;
    });
}

// As in Erlang, a monitor on what is already down fires at once.
void Audience::monitor(control::ClientId client, engine::NodeId id) {
    const engine::Node& node = host_.state.nodes[id];
    if (node.phase != engine::Phase::down) return watchers_.ends.push_back({client, node.name});
    server_.reply(client, message_json({.name = node.name, .reason = describe(node.end)}));
}

void Audience::events(control::ClientId client, const std::vector<report::Event>& past) {
    for (const report::Event& each : past)
        server_.past_item(client, report::event_json(each.time, each.note));
    watchers_.events.push_back({client});
}

void Audience::announce(report::WallTime time, const engine::Note& note) {
    if (!watchers_.events.empty()) {
        const std::string json = report::event_json(time, note);
        for (const Watcher& watcher : watchers_.events) server_.item(watcher.client, json);
    }
    if (note.kind != engine::Note::Kind::ended) return;
    std::erase_if(watchers_.ends, [&](const Watcher& watcher) {
        if (watcher.name != note.name) return false;
        server_.reply(watcher.client,
                      message_json({.pid = note.pid, .name = note.name, .reason = note.reason}));
        return true;
    });
}

bool Audience::is_output_of(std::string_view top, std::string_view name) const {
    if (top == name || top == host_.state.nodes[engine::root_node].name) return true;
    const engine::NodeId above = engine::find(host_.state, top);
    return above != engine::no_node && engine::is_within(host_.state, engine::find(host_.state, name), above);
}

void Audience::logs(control::ClientId client, engine::NodeId id, size_t lines, bool follow) {
    const std::string& top = host_.state.nodes[id].name;
    const auto accepts = [&](std::string_view name) { return is_output_of(top, name); };
    for (const logs::Line& line : host_.logs.recent_of(accepts, lines)) {
        server_.past_item(client, line_json(line.time, line.name, line.message));
    }
    if (!follow) return server_.reply(client);
    watchers_.output.push_back({client, top});
    follow_output();
}

void Audience::follow_output() {
    if (watchers_.output.empty()) return host_.logs.follow(nullptr);
    host_.logs.follow([this](logs::WallTime time, std::string_view name, std::string_view message) {
        std::string json;
        for (const Watcher& watcher : watchers_.output) {
            if (!is_output_of(watcher.name, name)) continue;
            if (json.empty()) json = line_json(time, name, message);
            server_.item(watcher.client, json);
        }
    });
}

void Audience::forget(control::ClientId client) {
    const auto is_it = [client](const auto& watcher) { return watcher.client == client; };
    std::erase_if(watchers_.states, is_it);
    std::erase_if(watchers_.ends, is_it);
    std::erase_if(watchers_.events, is_it);
    if (std::erase_if(watchers_.output, is_it) > 0) follow_output();
}

void Audience::dismiss() {
    for (const Watcher& watcher : watchers_.output) server_.reply(watcher.client);
    for (const Watcher& watcher : watchers_.events) server_.reply(watcher.client);
    for (const Watcher& watcher : watchers_.ends) {
        server_.fail(watcher.client, protocol::ErrorCode::failed,
                     fmt::format("supd ended before {} did", watcher.name));
    }
    for (const StateWatcher& watcher : watchers_.states) {
        server_.fail(watcher.client, protocol::ErrorCode::failed,
                     fmt::format("supd ended before {} was {}", watcher.name, watcher.state));
    }
    watchers_ = {};
}

void Audience::restore(Watchers watchers) {
    watchers_ = std::move(watchers);
    follow_output();
}

}  // namespace supd::daemon
