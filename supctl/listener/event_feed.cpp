#include "event_feed.hpp"

#include <poll.h>

#include "supctl/client/json.hpp"
#include "supd/base/text.hpp"

namespace supctl::listener {
namespace {

DaemonEvent parse_daemon_event(const Json& json) {
    const auto number = [&](const char* key) { return parse_number<uint64_t>(json[key].text()).value_or(0); };
    return {.time = json["time"].text(),
            .kind = json["event"].text(),
            .name = json["name"].text(),
            .sequence = number("sequence"),
            .cause = number("cause"),
            .pid = static_cast<uint32_t>(number("pid")),
            .failed_starts = static_cast<uint32_t>(number("failed_starts")),
            .normal = json["normal"].is_true(),
            .requested = json["requested"].is_true()};
}

}  // namespace

Result<> EventFeed::connect(const std::string& socket, Time deadline) {
    Result<Connection> opened = Connection::open(socket, {request::Events{.recent = INT32_MAX}}, deadline);
    if (!opened) return opened.error();
    connection_ = std::move(*opened);
    last_sequence_ = 0;
    return {};
}

bool EventFeed::is_readable() const {
    pollfd request{.fd = fd(), .events = POLLIN};
    return ::poll(&request, 1, 0) > 0;
}

std::vector<EventFeed::Item> EventFeed::read() {
    std::vector<Item> items;
    if (!connection_) return items;
    const Result<bool> received = connection_->receive(from_now(0s));
    bool goes_on = received && *received;
    while (goes_on) {
        const std::optional<protocol::Line> line = connection_->take_line();
        if (!line) return items;
        goes_on = line->kind == protocol::Line::Kind::item;
        if (!goes_on) break;
        items.push_back({parse_daemon_event(Json{line->json}), last_sequence_});
        last_sequence_ = std::max(last_sequence_, items.back().event.sequence);
    }
    connection_.reset();
    return items;
}

}  // namespace supctl::listener
