#pragma once

#include <deque>
#include <string>

#include "supd/engine/state.hpp"
#include "supd/report/history.hpp"

// What `on_failure` is told, and the queue in which that waits.
namespace supd::report {

struct Alert {
    std::string name;  // of the child that it is about
    std::string json;
    SUPD_FIELDS(name, json);
};

// Whether the note is of a failure that supervision has not mended.
bool needs_alert(const engine::Note& note);

// After `history` has recorded the event.
Alert alert_of(const engine::State& state, const History& history, WallTime time, const Event& event,
               Time now);
Alert alert_of_own_crash(const std::string& name, WallTime time, const std::string& message);

// When it is full the oldest is dropped, as the last alerts are those that say how it all ended.
struct AlertQueue {
    static constexpr size_t capacity = 100;

    std::deque<Alert> waiting;
    uint64_t missed = 0;  // dropped since the last `pop`
    SUPD_FIELDS(waiting, missed);

    void push(Alert alert);
    void pop();
    std::string next_line() const;
};

}  // namespace supd::report
