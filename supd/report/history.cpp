#include "supd/report/history.hpp"

#include <algorithm>

#include "supd/base/text.hpp"

namespace supd::report {

std::string event_json(WallTime time, const engine::Note& note) {
    std::string json =
        fmt::format(R"({{"time":"{}","event":"{}","name":{},"message":{},"cause":{})", format_wall_time(time),
                    name_of(note.kind), json_quote(note.name), json_quote(note.message), note.cause);
    if (note.pid != 0) json += fmt::format(R"(,"pid":{})", note.pid);
    if (!note.reason.empty()) json += R"(,"reason":)" + json_quote(note.reason);
    return json + "}";
}

std::vector<Event> Incident::in_order() const {
    std::vector<Event> sorted = kept;
    std::ranges::sort(sorted, {}, &Event::order);
    return sorted;
}

void History::record(WallTime time, const engine::Note& note) {
    if (note.routine) return;
    Incident& incident = incidents[note.cause];
    Event event{++last_order, time, note};
    if (incident.kept.size() < 2 * incident_half) {
        incident.kept.push_back(std::move(event));
        ++events;
    } else {
        incident.kept[incident_half + incident.told % incident_half] = std::move(event);
    }
    ++incident.told;
    while (events > most_events && incidents.size() > 1) {
        const auto oldest = std::next(incidents.begin(), incidents.begin()->first == note.cause ? 1 : 0);
        events -= oldest->second.kept.size();
        incidents.erase(oldest);
    }
}

void History::record_output(const engine::Note& failure, std::vector<std::string> lines) {
    Incident& incident = incidents[failure.cause];
    if (!incident.failed_child.empty() && incident.failed_child != failure.name) return;
    for (std::string& line : lines) {
        if (line.size() > output_line_bytes) line = line.substr(0, output_line_bytes) + "...";
    }
    incident.failed_child = failure.name;
    incident.failed_child_output = std::move(lines);
}

std::vector<Event> History::last(size_t count) const {
    if (count == 0) return {};
    std::vector<Event> all;
    for (const auto& [cause, incident] : incidents)
        all.insert(all.end(), incident.kept.begin(), incident.kept.end());
    std::ranges::sort(all, {}, &Event::order);
    all.erase(all.begin(), all.end() - static_cast<ptrdiff_t>(std::min(count, all.size())));
    return all;
}

}  // namespace supd::report
