#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "supd/report/event.hpp"

namespace supd::report {

struct HistoryEntry {
    uint64_t order = 0;  // the wall clock may jump
    WallTime time;
    Event event;
};

// All that followed from one cause. A long one keeps its beginning and its end.
struct Incident {
    std::vector<HistoryEntry> kept;  // the second half is a ring, so use `in_order`
    uint64_t total = 0;              // of events, kept or not
    std::string failed_child;        // the first worker that failed in it
    std::vector<std::string> failed_child_output;

    std::vector<HistoryEntry> in_order() const;
};

// The latest incidents, in bounded memory.
struct History {
    static constexpr size_t incident_half = 24;
    static constexpr size_t most_entries = 1024;
    static constexpr size_t output_lines = 10;
    static constexpr size_t output_line_bytes = 300;

    std::map<engine::Cause, Incident> incidents;
    uint64_t last_order = 0;
    size_t entries = 0;

    void record(WallTime time, const Event& event);
    // After `record` of a worker's failure: what it last wrote, before its successor writes more.
    void record_output(const Event& failure, std::vector<std::string> lines);

    std::vector<HistoryEntry> last(size_t count) const;
};

}  // namespace supd::report
