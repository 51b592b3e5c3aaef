#include "recent_events.hpp"

#include <algorithm>

#include "supctl/client/json.hpp"
#include "supctl/views/log_line.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

constexpr uint32_t kept_events = 20;

}  // namespace

void RecentEvents::subscribe(const Daemon& daemon, const Tree& tree) {
    subscribe_to(daemon, "");
    for (const Node& node : tree) {
        if (!node.socket.empty()) subscribe_to(daemon.nested_daemon(node), fmt::format("in {}: ", node.name));
    }
}

void RecentEvents::subscribe_to(const Daemon& daemon, const std::string& message_prefix) {
    Subscription& subscription = subscriptions_[daemon.prefix];
    if (subscription.connection) return;
    auto connection = Connection::open(daemon.socket, {request::Events{.recent = kept_events}}, from_now(0s));
    if (connection) subscription = {std::move(*connection), message_prefix};
}

bool RecentEvents::read_available() {
    bool has_input = false;
    for (auto& [prefix, subscription] : subscriptions_) {
        if (!subscription.connection) continue;
        const auto is_open = subscription.connection->receive(from_now(0s));
        if (!is_open) continue;
        has_input = true;
        while (const auto line = subscription.connection->take_line()) {
            if (line->kind != protocol::Line::Kind::item) continue;
            const Json event{line->json};
            subscription.events.emplace_back(event["time"].text(),
                                             subscription.message_prefix + event["message"].text());
            if (subscription.events.size() > kept_events) subscription.events.pop_front();
        }
        if (!*is_open) subscription.connection.reset();
    }
    return has_input;
}

std::vector<std::string> RecentEvents::lines() const {
    std::vector<std::pair<std::string, std::string>> events;
    for (const auto& [prefix, subscription] : subscriptions_) {
        events.insert(events.end(), subscription.events.begin(), subscription.events.end());
    }
    std::ranges::stable_sort(events, {}, [](const auto& event) { return std::string_view{event.first}; });
    std::vector<std::string> lines;
    lines.reserve(events.size());
    for (const auto& [time, message] : events) lines.push_back(printable(clock_time(time) + " " + message));
    return lines;
}

}  // namespace supctl
