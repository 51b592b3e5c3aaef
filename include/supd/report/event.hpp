#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "supd/base/json_writer.hpp"
#include "supd/engine/actions.hpp"

// The engine's notes in words: the source of supd's own log lines, of `events` and of `why`.
namespace supd::report {

using WallTime = std::chrono::system_clock::time_point;

SUPD_ENUM(EventKind, starting, ready, stopping, killing, sweeping, unkillable, ended, retrying, restarting,
          left_down, crash_loop, giving_up, unwinding, auto_shutdown, commanded, reloaded, skipped,
          clock_jumped, hook, handover, changed);

struct Event {
    EventKind kind = EventKind::starting;
    bool routine = false;  // see `is_routine`
    bool failure = false;  // of an `ended` child
    engine::Cause cause = 0;
    int pid = 0;
    std::string name;
    std::string message;
    uint32_t failed_starts = 0;

    // These are of an `ended` child.
    std::string reason;
    bool requested = false;
    std::string spawn_error;
    std::optional<uint8_t> exit_code;
    uint8_t signal = 0;

    std::vector<std::string> supervisors;  // see `engine::supervisors_above`

    SUPD_FIELDS(kind, routine, failure, cause, pid, name, message, failed_starts, reason, requested,
                spawn_error, exit_code, signal, supervisors);
    engine::ExitSummary summary() const { return {exit_code, signal, !failure}; }
};

Event event_of(const engine::Note& note);

// Whether the note adds nothing to the others. The log and the history leave such a note out; `events` has
// it.
bool is_routine(const engine::Note& note);

// Whether the note's worker counts as ready as soon as its program runs.
bool is_ready_at_exec(const engine::Note& note);

// Adds `reason` to an open object, and what there is of `exit_code`, `signal` and `normal`.
void write_reason(JsonWriter& json, std::string_view reason, const engine::ExitSummary& summary);

// An item of `events`. `sequence` is its `order` in the history, or 0.
void write_event(JsonWriter& json, WallTime time, const Event& event, uint64_t sequence = 0);
std::string event_json(WallTime time, const Event& event, uint64_t sequence = 0);

// An EXIT or DOWN message, without its newline.
std::string message_json(const engine::ExitMessage& message);

}  // namespace supd::report
