#pragma once

#include <variant>
#include <vector>

#include "saved_messages.hpp"
#include "saved_processes.hpp"
#include "supd/control/listener.hpp"
#include "supd/engine/events.hpp"
#include "supd/process/saved_resources.hpp"
#include "supd/report/alert.hpp"
#include "supd/spec/selection.hpp"

namespace supd::snapshot {

class Archive;
void fields(Archive& a, report::History& history);

}  // namespace supd::snapshot

// What the journal holds after its checkpoint. Only the binary that wrote a record ever reads it.
namespace supd::daemon::record {

struct EventHandled {
    Time now{};
    report::WallTime wall_time;
    engine::Event event;
    SUPD_FIELDS(now, wall_time, event);
};

struct Foreground {};

// A process is about to be made. `Cloned` is always the next record.
struct Spawning {
    std::variant<SavedRun, SavedHelper, Foreground> owner;
    std::vector<logs::SavedStream> streams;
    Slot slot = 0;
    SUPD_FIELDS(owner, streams, slot);
};

struct Cloned {
    pid_t pid = 0;  // 0 if the spawn has failed
    SUPD_FIELDS(pid);
};

struct MonitorChanged {
    engine::Run run;
    SavedMonitor monitor;
    SUPD_FIELDS(run, monitor);
};

struct TerminalModesChanged {
    uint32_t stream_serial = 0;
    uint32_t modes = 0;
    SUPD_FIELDS(stream_serial, modes);
};

// The exits of workers and of COMMAND are events, and need no record of their own.
struct HelperExited {
    Slot slot = 0;
    bool family_remains = false;
    SUPD_FIELDS(slot, family_remains);
};

struct CrashForgotten {
    std::string worker;
    SUPD_FIELDS(worker);
};

// The parts of a reloaded tree that the engine does not keep.
struct TreeKeysChanged {
    spec::Daemon daemon;
    spec::ChildPtr defaults;
    std::vector<std::string> default_keys;
    SUPD_FIELDS(daemon, defaults, default_keys);
};

// Whether a reload has been asked for, and its file has not been read yet.
struct ReloadPending {
    bool is_pending = false;
    bool by_signal = false;
    bool rolling = false;
    bool restarts = false;
    std::vector<spec::Selection>
        selections;  // the reloads of only some children, which `is_pending` leaves out
    SUPD_FIELDS(is_pending, by_signal, rolling, restarts, selections);
};

struct ListenerChanged {
    control::SavedListener listener;
    SUPD_FIELDS(listener);
};

// What a `history_file` held.
struct EarlierHistory {
    report::History history;
    SUPD_FIELDS(history);
};

// The first in the queue, whose command was not run. A report::Alert joins the queue.
struct AlertDropped {};

using Any =
    std::variant<EventHandled, Spawning, Cloned, MonitorChanged, HelperExited, report::Crash, CrashForgotten,
                 TreeKeysChanged, ReloadPending, ListenerChanged, QueueChange, process::ResourceChange,
                 EarlierHistory, report::Alert, AlertDropped, TerminalModesChanged>;

}  // namespace supd::daemon::record

namespace supd::snapshot {

// It is no template, as the code for all the records is slow to compile.
void fields(Archive& a, daemon::record::Any& record);

}  // namespace supd::snapshot
