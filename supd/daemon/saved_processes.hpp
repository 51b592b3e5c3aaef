#pragma once

#include <optional>
#include <string>

#include "supd/base/time.hpp"
#include "supd/engine/ids.hpp"
#include "supd/logs/logs.hpp"
#include "supd/process/family_tag.hpp"

// supd's processes as plain data, for a snapshot and for the journal.
namespace supd::daemon {

using process::Slot;

struct Started {
    Slot slot = 0;  // names its family until that has exited
    pid_t pid = 0;
};

struct SavedMonitor {
    int notify_fd = -1;
    int ready_fd = -1;
    uint32_t uid = 0;
    Duration watchdog = forever;
    std::string status_text;
    bool says_it_stops = false;  // set only by release 1.0.0, whose engine knew nothing of STOPPING=1
    Time watchdog_extended_until{};
    SUPD_FIELDS(notify_fd, ready_fd, uid, watchdog, status_text, says_it_stops, watchdog_extended_until);
};

struct SavedRun {
    engine::Run run;
    Slot slot = 0;
    logs::StreamId output = 0;
    logs::StreamId error_output = 0;
    int stdin_fd = -1;
    int messages_fd = -1;
    std::optional<SavedMonitor> monitor;
    uint64_t env_file_digest = 0;
};

SUPD_ENUM(
    HelperRole,
    none,   // nobody waits for it any more
    query,  // it is run for its answer alone, so its output is captured, and it can be killed at any time
    stop_command, on_down, before_start, after_exit,
    on_failure  // its `worker` is the child that the alert is about
);

struct SavedHelper {
    HelperRole role = HelperRole::none;
    engine::Run run;  // of its worker
    std::string worker;
    Duration timeout = forever;
    Time deadline = never;
    Slot slot = 0;
    logs::StreamId output = 0;
    logs::StreamId error_output = 0;
    SUPD_FIELDS(role, run, worker, timeout, deadline, slot, output, error_output);
};

}  // namespace supd::daemon
