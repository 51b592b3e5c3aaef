#pragma once

#include <map>
#include <string>
#include <vector>

#include "supd/base/enums.hpp"
#include "supd/base/fields.hpp"

namespace supctl::listener {

SUPD_ENUM(ProcessState, STOPPED, STARTING, RUNNING, BACKOFF, STOPPING, EXITED, FATAL);

// A worker, as far as its events have told.
struct Process {
    std::string group;
    std::string name;
    ProcessState state = ProcessState::STOPPED;
    uint32_t pid = 0;
    uint64_t cause = 0;           // of its last end
    uint64_t serial_at_stop = 0;  // a listener that is STOPPING is still sent the events before this one
    SUPD_FIELDS(group, name, state, pid, cause, serial_at_stop);
};

struct PoolEvent {
    uint64_t serial = 0;
    std::string type;
    std::string payload;
    SUPD_FIELDS(serial, type, payload);
};

// What the adapters of one [eventlistener] share, and leave to those of its next runs.
struct PoolState {
    uint64_t sequence = 0;   // of the last of supd's events that it has taken in
    bool has_begun = false;  // those have reached the first start of one of its listeners
    bool is_shutting_down = false;
    int64_t last_tick = 0;  // in seconds since 1970
    uint64_t next_serial = 0;
    uint64_t reload_cause = 0;                 // of the last reload
    std::vector<std::string> groups;           // in start order
    std::map<std::string, Process> processes;  // by the worker's name
    std::vector<PoolEvent> waiting;
    std::map<std::string, PoolEvent> unanswered;  // by the worker that was sent it
    SUPD_FIELDS(sequence, has_begun, is_shutting_down, last_tick, next_serial, reload_cause, groups,
                processes, waiting, unanswered);
};

}  // namespace supctl::listener
