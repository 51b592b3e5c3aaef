#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "supd/engine/messages.hpp"

namespace supd::report {

using WallTime = std::chrono::system_clock::time_point;

struct Event {
    uint64_t order = 0;  // the wall clock may jump
    WallTime time;
    engine::Note note;
};

// An item of `events`.
std::string event_json(WallTime time, const engine::Note& note);

// All that followed from one cause. A long one keeps its beginning and its end.
struct Incident {
    std::vector<Event> kept;  // the end is a ring, so use `in_order`
    uint64_t told = 0;
    std::string failed_child;  // the first worker that failed in it
    std::vector<std::string> failed_child_output;

    std::vector<Event> in_order() const;
};

// The latest stories, in bounded memory.
struct History {
    static constexpr size_t incident_half = 24;
    static constexpr size_t most_events = 1024;
    static constexpr size_t output_lines = 10;
    static constexpr size_t output_line_bytes = 300;

    std::map<engine::Cause, Incident> incidents;
    uint64_t last_order = 0;
    size_t events = 0;

    void record(WallTime time, const engine::Note& note);
    // After `record` of a worker's failure: what it last wrote, before its successor writes more.
    void record_output(const engine::Note& failure, std::vector<std::string> lines);

    std::vector<Event> last(size_t count) const;
};

}  // namespace supd::report
