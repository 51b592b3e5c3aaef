#pragma once

#include <string>
#include <vector>

#include "supd/report/event.hpp"

namespace supd::report {

// How one run of a worker went wrong.
struct Crash {
    static constexpr size_t output_lines = 50;

    Event end;
    WallTime time;
    Time steady_time{};
    uint8_t exit_code = 0;            // 0 unless it exited by itself
    std::vector<std::string> output;  // the last lines of that run
    std::string advice;               // empty unless the exit or the output points to a cure
    SUPD_FIELDS(end, time, steady_time, exit_code, output, advice);
};

// Whether the note is of a worker that has failed, or that should keep running and has exited at once.
bool is_crash(const engine::Note& note);

Crash crash_of(const engine::Note& note, WallTime time, Time steady_time, std::vector<std::string> output);

// Its output under a heading, and then the advice. Empty if it has neither.
std::vector<std::string> evidence_of(const Crash& crash);

}  // namespace supd::report
