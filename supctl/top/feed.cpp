#include "feed.hpp"

#include <algorithm>
#include <ctime>

#include "supctl/client/json.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

constexpr uint32_t kept_events = 20;

}  // namespace

void EventFeed::follow(const Daemon& daemon, const Tree& tree) {
    follow_one(daemon, "");
    for (const Node& node : tree) {
        if (!node.socket.empty()) follow_one(daemon.inside(node), fmt::format("in {}: ", node.name));
    }
}

void EventFeed::follow_one(const Daemon& daemon, const std::string& preamble) {
    Source& source = sources_[daemon.prefix];
    if (source.connection) return;
    auto connection = Connection::open(daemon.socket, {request::Events{.recent = kept_events}}, from_now(0s));
    if (connection) source = {std::move(*connection), preamble};
}

bool EventFeed::collect() {
    bool has_news = false;
    for (auto& [prefix, source] : sources_) {
        if (!source.connection) continue;
        const auto is_open = source.connection->receive(from_now(0s));
        if (!is_open) continue;
        has_news = true;
        while (const auto line = source.connection->take_line()) {
            if (line->kind != protocol::Line::Kind::item) continue;
            const Json event{line->json};
            source.events.emplace_back(event["time"].text(), source.preamble + event["message"].text());
            if (source.events.size() > kept_events) source.events.pop_front();
        }
        if (!*is_open) source.connection.reset();
    }
    return has_news;
}

std::vector<std::string> EventFeed::lines() const {
    std::vector<std::pair<std::string, std::string>> events;
    for (const auto& [prefix, source] : sources_) {
        events.insert(events.end(), source.events.begin(), source.events.end());
    }
    std::ranges::stable_sort(events, {}, [](const auto& event) { return std::string_view{event.first}; });
    std::vector<std::string> lines;
    lines.reserve(events.size());
    for (const auto& [time, message] : events) lines.push_back(printable(clock_time(time) + " " + message));
    return lines;
}

std::string clock_time(const std::string& time) {
    std::tm parts{};
    if (::strptime(time.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return time;
    const std::time_t instant = ::timegm(&parts);
    ::localtime_r(&instant, &parts);
    return fmt::format("{:02}:{:02}:{:02}", parts.tm_hour, parts.tm_min, parts.tm_sec);
}

}  // namespace supctl
