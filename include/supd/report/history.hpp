#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "supd/base/bounds.hpp"
#include "supd/report/crash.hpp"

namespace supd::report {

// The wall clock may jump, so it gives neither the order of entries nor the time between them.
struct HistoryEntry {
    uint64_t order = 0;
    WallTime time;
    Time steady_time{};  // release 1.0.0 did not save it
    Event event;
};

// All that followed from one cause. A long one keeps its beginning and its end.
struct Incident {
    std::vector<HistoryEntry> kept;  // the second half is a ring, so use `in_order`
    uint64_t total = 0;              // of events, kept or not
    std::string failed_child;        // the first worker that failed in it
    // A few lines, for when that worker has crashed again or has left the tree.
    std::vector<std::string> failed_child_output;

    std::vector<HistoryEntry> in_order() const;
};

struct LastCrash {
    Crash crash;
    uint64_t order = 0;
    Incident incident;  // empty for as long as History::incidents has it
    SUPD_FIELDS(crash, order, incident);
};

// The latest incidents and each worker's last crash, in bounded memory.
struct History {
    static constexpr size_t incident_half = 24;
    static constexpr size_t most_entries = 1024;
    static constexpr size_t output_lines = 10;
    static constexpr size_t output_line_bytes = 300;
    static constexpr size_t most_crash_bytes = 8 * bounds::mib;
    // The causes from here on are those of earlier supds, which a `history_file` has kept.
    static constexpr engine::Cause first_earlier_cause = 4'000'000'000;

    std::map<engine::Cause, Incident> incidents;
    std::map<std::string, LastCrash> crashes;  // by the worker's name
    uint64_t last_order = 0;
    bool has_earlier = false;  // `add_earlier` has been called

    void record(WallTime time, Time steady_time, const Event& event);
    // After `record` of its event.
    void record_crash(Crash crash);
    void forget_crash(const std::string& worker);
    // For an incident that is being read from a file, after `record` of the events that it had kept.
    void add_left_out(engine::Cause cause, uint32_t count);
    // Puts the history of earlier supds before this one.
    void add_earlier(History earlier);
    // After the public members have been loaded.
    void recount();

    const Crash* last_crash(const std::string& worker) const;
    // Null once it is forgotten.
    const Incident* incident(engine::Cause cause) const;
    std::vector<HistoryEntry> last(size_t count) const;
    // The child's first `ended` event that is kept and has at least that order, or null.
    const Event* first_end(std::string_view name, uint64_t from_order) const;

private:
    void drop_oldest_incidents(engine::Cause spared);
    void drop_incident(engine::Cause cause);
    void drop_oldest_crashes();

    size_t entries_ = 0;
    size_t crash_bytes_ = 0;
    uint64_t last_crash_order_ = 0;
    std::map<uint64_t, std::string> crashes_in_order_;
};

}  // namespace supd::report
