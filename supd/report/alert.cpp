#include "supd/report/alert.hpp"

#include <algorithm>
#include <array>

#include "supd/report/why.hpp"

namespace supd::report {
namespace {

// `object` has members already, and `value` is JSON.
std::string with_member(std::string_view object, std::string_view key, std::string_view value) {
    return fmt::format(R"({},"{}":{}}})", object.substr(0, object.rfind('}')), key, value);
}

// Later events may have been recorded since this one.
uint64_t sequence_of(const History& history, const Event& event) {
    const Incident* incident = history.incident(event.cause);
    if (incident == nullptr) return 0;
    uint64_t latest = 0;
    for (const HistoryEntry& entry : incident->kept) {
        if (entry.event.kind == event.kind && entry.event.name == event.name)
            latest = std::max(latest, entry.order);
    }
    return latest;
}

}  // namespace

bool needs_alert(const engine::Note& note) {
    using enum EventKind;
    constexpr std::array kinds{crash_loop, giving_up, unwinding, left_down, unkillable};
    return note.as<engine::note::UnkillableExited>() == nullptr &&
           std::ranges::count(kinds, event_of(note).kind) > 0;
}

Alert alert_of(const engine::State& state, const History& history, WallTime time, const Event& event,
               Time now) {
    const std::string text = JsonWriter{}.value(why_text(state, history, event, now)).take();
    return {event.name, with_member(event_json(time, event, sequence_of(history, event)), "text", text)};
}

Alert alert_of_own_crash(const std::string& name, WallTime time, const std::string& message) {
    JsonWriter json;
    json.begin_object().field("time", format_wall_time(time)).field("event", "supd_crashed");
    json.field("name", name).field("message", message).field("text", std::array{message});
    return {name, json.end_object().take()};
}

void AlertQueue::push(Alert alert) {
    waiting.push_back(std::move(alert));
    for (; waiting.size() > capacity; ++missed) waiting.pop_front();
}

void AlertQueue::pop() {
    if (!waiting.empty()) waiting.pop_front();
    missed = 0;
}

std::string AlertQueue::next_line() const {
    const std::string& json = waiting.front().json;
    return (missed == 0 ? json : with_member(json, "missed", std::to_string(missed))) + '\n';
}

}  // namespace supd::report
