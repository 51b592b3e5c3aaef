#include "supd/report/history.hpp"

#include <algorithm>

namespace supd::report {

std::vector<HistoryEntry> Incident::in_order() const {
    std::vector<HistoryEntry> sorted = kept;
    std::ranges::sort(sorted, {}, &HistoryEntry::order);
    return sorted;
}

void History::record(WallTime time, const Event& event) {
    if (event.routine) return;
    Incident& incident = incidents[event.cause];
    HistoryEntry entry{++last_order, time, event};
    if (incident.kept.size() < 2 * incident_half) {
        incident.kept.push_back(std::move(entry));
        ++entries;
    } else {
        incident.kept[incident_half + incident.total % incident_half] = std::move(entry);
    }
    ++incident.total;
    while (entries > most_entries && incidents.size() > 1) {
        const auto oldest = std::next(incidents.begin(), incidents.begin()->first == event.cause ? 1 : 0);
        entries -= oldest->second.kept.size();
        incidents.erase(oldest);
    }
}

void History::record_output(const Event& failure, std::vector<std::string> lines) {
    Incident& incident = incidents[failure.cause];
    if (!incident.failed_child.empty() && incident.failed_child != failure.name) return;
    for (std::string& line : lines) {
        if (line.size() > output_line_bytes) line = line.substr(0, output_line_bytes) + "...";
    }
    incident.failed_child = failure.name;
    incident.failed_child_output = std::move(lines);
}

std::vector<HistoryEntry> History::last(size_t count) const {
    if (count == 0) return {};
    std::vector<HistoryEntry> all;
    for (const auto& [cause, incident] : incidents)
        all.insert(all.end(), incident.kept.begin(), incident.kept.end());
    std::ranges::sort(all, {}, &HistoryEntry::order);
    all.erase(all.begin(), all.end() - static_cast<ptrdiff_t>(std::min(count, all.size())));
    return all;
}

}  // namespace supd::report
