#include "supd/report/history.hpp"

#include <algorithm>
#include <span>

#include "supd/base/escapes.hpp"

namespace supd::report {
namespace {

size_t text_bytes(const Event& event) {
    size_t bytes = event.name.size() + event.message.size() + event.reason.size();
    for (const std::string& name : event.supervisors) bytes += sizeof(std::string) + name.size();
    return bytes;
}

size_t memory_used(const LastCrash& last) {
    size_t bytes = sizeof(LastCrash) + text_bytes(last.crash.end) + last.crash.advice.size();
    for (const std::string& line : last.crash.output) bytes += sizeof(std::string) + line.size();
    for (const HistoryEntry& entry : last.incident.kept)
        bytes += sizeof(HistoryEntry) + text_bytes(entry.event);
    return bytes;
}

std::vector<std::string> excerpt_of(std::span<const std::string> output) {
    std::vector<std::string> lines;
    for (const std::string& line : output.last(std::min(output.size(), History::output_lines)))
        lines.push_back(abridged_line(line, History::output_line_bytes));
    return lines;
}

}  // namespace

std::vector<HistoryEntry> Incident::in_order() const {
    std::vector<HistoryEntry> sorted = kept;
    std::ranges::sort(sorted, {}, &HistoryEntry::order);
    return sorted;
}

void History::record(WallTime time, Time steady_time, const Event& event) {
    if (event.routine) return;
    Incident& current = incidents[event.cause];
    HistoryEntry entry{++last_order, time, steady_time, event};
    if (current.kept.size() < 2 * incident_half) {
        current.kept.push_back(std::move(entry));
        ++entries_;
    } else {
        current.kept[incident_half + current.total % incident_half] = std::move(entry);
    }
    ++current.total;
    drop_oldest_incidents(event.cause);
}

void History::drop_oldest_incidents(engine::Cause spared) {
    while (entries_ > most_entries && incidents.size() > 1) {
        auto oldest = incidents.lower_bound(first_earlier_cause);
        if (oldest == incidents.end()) oldest = incidents.begin();
        if (oldest->first == spared && ++oldest == incidents.end()) oldest = incidents.begin();
        drop_incident(oldest->first);
    }
}

void History::drop_incident(engine::Cause cause) {
    const Incident dropped = std::move(incidents.extract(cause).mapped());
    entries_ -= dropped.kept.size();
    for (const HistoryEntry& entry : dropped.kept) {
        const auto found = crashes.find(entry.event.name);
        if (entry.event.kind != EventKind::ended || found == crashes.end()) continue;
        LastCrash& last = found->second;
        if (last.crash.end.cause != cause || last.incident.total > 0) continue;
        crash_bytes_ -= memory_used(last);
        last.incident = {dropped.kept, dropped.total, entry.event.name};
        crash_bytes_ += memory_used(last);
    }
    drop_oldest_crashes();
}

void History::record_crash(Crash crash) {
    const std::string name = crash.end.name;
    if (const auto found = incidents.find(crash.end.cause); found != incidents.end()) {
        Incident& current = found->second;
        if (current.failed_child.empty()) current.failed_child = name;
        if (current.failed_child == name) current.failed_child_output = excerpt_of(crash.output);
    }
    forget_crash(name);
    crash_bytes_ += memory_used(crashes[name] = {std::move(crash), ++last_crash_order_});
    crashes_in_order_.emplace(last_crash_order_, name);
    drop_oldest_crashes();
}

void History::drop_oldest_crashes() {
    while (crash_bytes_ > most_crash_bytes) forget_crash(crashes_in_order_.begin()->second);
}

void History::forget_crash(const std::string& worker) {
    const auto forgotten = crashes.extract(worker);
    if (!forgotten) return;
    crash_bytes_ -= memory_used(forgotten.mapped());
    crashes_in_order_.erase(forgotten.mapped().order);
}

void History::add_left_out(engine::Cause cause, uint32_t count) {
    const auto found = incidents.find(cause);
    if (found == incidents.end() || found->second.kept.size() != 2 * incident_half) return;
    Incident& incident = found->second;
    incident.kept = incident.in_order();
    incident.total += count;
    // The oldest entry of the ring must be where the next one goes.
    const auto next = static_cast<ptrdiff_t>(incident.total % incident_half);
    std::rotate(incident.kept.begin() + incident_half, incident.kept.end() - next, incident.kept.end());
}

void History::add_earlier(History earlier) {
    const auto put_after_earlier = [&](Incident& incident) {
        for (HistoryEntry& entry : incident.kept) entry.order += earlier.last_order;
    };
    for (auto& [cause, incident] : incidents) put_after_earlier(incident);
    for (auto& [name, last] : crashes) {
        put_after_earlier(last.incident);
        last.order += earlier.last_crash_order_;
    }
    last_order += earlier.last_order;
    incidents.merge(earlier.incidents);
    crashes.merge(earlier.crashes);
    has_earlier = true;
    recount();
    drop_oldest_incidents(0);
    drop_oldest_crashes();
}

void History::recount() {
    entries_ = crash_bytes_ = last_crash_order_ = 0;
    for (const auto& [cause, each] : incidents) entries_ += each.kept.size();
    crashes_in_order_.clear();
    for (const auto& [name, last] : crashes) {
        crashes_in_order_.emplace(last.order, name);
        last_crash_order_ = std::max(last_crash_order_, last.order);
    }
    // Only a damaged snapshot gives two of them the same place.
    std::erase_if(crashes,
                  [&](const auto& each) { return crashes_in_order_.at(each.second.order) != each.first; });
    for (const auto& [name, last] : crashes) crash_bytes_ += memory_used(last);
}

const Crash* History::last_crash(const std::string& worker) const {
    const auto found = crashes.find(worker);
    return found == crashes.end() ? nullptr : &found->second.crash;
}

const Incident* History::incident(engine::Cause cause) const {
    if (const auto found = incidents.find(cause); found != incidents.end()) return &found->second;
    for (const auto& [name, last] : crashes) {
        if (last.crash.end.cause == cause && last.incident.total > 0) return &last.incident;
    }
    return nullptr;
}

std::vector<HistoryEntry> History::last(size_t count) const {
    if (count == 0) return {};
    std::vector<HistoryEntry> all;
    for (const auto& [cause, each] : incidents) all.insert(all.end(), each.kept.begin(), each.kept.end());
    std::ranges::sort(all, {}, &HistoryEntry::order);
    all.erase(all.begin(), all.end() - static_cast<ptrdiff_t>(std::min(count, all.size())));
    return all;
}

const Event* History::first_end(std::string_view name, uint64_t from_order) const {
    const HistoryEntry* first = nullptr;
    for (const auto& [cause, each] : incidents) {
        for (const HistoryEntry& entry : each.kept) {
            if (entry.order < from_order || (first != nullptr && entry.order > first->order)) continue;
            if (entry.event.kind == EventKind::ended && entry.event.name == name) first = &entry;
        }
    }
    return first != nullptr ? &first->event : nullptr;
}

}  // namespace supd::report
