#pragma once

#include <string>
#include <variant>
#include <vector>

#include "supd/engine/events.hpp"

// What the engine has decided or seen, as data. report/event.hpp puts a note in words, for supd's own log,
// `events` and `why`.
namespace supd::engine {
namespace note {

struct Starting {};

struct Ready {
    Duration took{};
};

struct Stopping {
    bool with_all_siblings = false;  // its supervisor is stopping them all at once
    bool for_shutdown = false;       // it is root
};

struct StartTimedOut {
    Duration waited{};
};

struct Unhealthy {
    ExitInfo exit;
};

struct LinkBroken {
    std::string partner;
};

struct StopCommandFailed {
    std::string error;
    bool was_run = true;
};

struct RunningBeforeStart {};

struct StoppingBeforeStart {};

struct AfterExitEnded {
    std::string error;  // empty if it exited 0
};

// The main process has exited, and the one that the note is about has taken over.
struct MainChanged {
    int earlier_pid = 0;
    uint8_t code = 0;
    uint8_t signal = 0;
    bool by_message = false;  // MAINPID= has named it, and not the pid file
};

struct ReloadCommandFailed {
    std::string error;
};

enum class KillReason : uint8_t { timeout, brutal_kill, main_exited, force, supervisor_killed };

struct Killing {
    KillReason reason = KillReason::timeout;
    Duration waited{};
    bool main_exited = false;
};

struct Sweeping {
    bool by_itself = false;  // else it was asked to stop
    uint8_t code = 0;
    uint8_t signal = 0;
};

struct Unkillable {};

// The worker may have left the tree, so this note has no `spec`.
struct UnkillableExited {};

struct Ended {
    ExitInfo exit;
    std::string loss;  // a sentence on what commands had done to a supervisor, and is undone with this
};

// A shortage on the machine keeps it from being spawned.
struct Postponed {
    std::string error;
};

// Its start has failed, and `start_retries` or `keep_trying` allows another try.
struct Retrying {
    Duration delay{};
    uint32_t retry = 0;
};

struct Restarting {
    std::string supervisor;
    spec::Strategy strategy = spec::Strategy::one_for_one;
    std::vector<std::string> children;
    Duration delay{};
    uint32_t used = 0;
    uint32_t limit = 0;
    Duration period{};
};

// Each failed run of a scheduled worker gets this note too, and `spec->is_scheduled()` tells it apart.
struct LeftDown {
    std::string supervisor;
    bool after_command = false;   // a start that a command or a reload asked for has failed
    bool out_of_retries = false;  // and its `start_retries` says `stay_down`
};

// A scheduled time has come, and the worker does not start.
struct RunSkipped {
    std::string supervisor;  // if that is not running; else the worker's last run is not over
};

struct ClockJumped {
    Duration step{};  // negative if it has gone back
};

struct CrashLoop {
    uint32_t exits = 0;
};

// These three are about a supervisor, and name the child that led to it.
struct GivingUp {
    std::string child;
    uint32_t limit = 0;
};

struct Unwinding {
    std::string child;
    bool lacks_retries = false;  // it is a worker whose program was run, and it has no `start_retries`
};

struct AutoShutdown {
    std::string child;
};

struct Commanded {
    CommandBody body;
};

struct Reloaded {};

// It is about a worker that watches them, or a supervisor that such a worker is down with.
struct FilesChanged {
    std::string files;
    bool stops_first = false;
};

struct StoppingForeground {
    std::string program;
    Duration timeout = forever;
};

struct KillingForeground {
    std::string program;
    bool has_exited = false;  // so only what it left behind is killed
};

struct ForegroundUnkillable {
    std::string program;
};

using Any = std::variant<Starting, Ready, Stopping, StartTimedOut, Unhealthy, LinkBroken, StopCommandFailed,
                         ReloadCommandFailed, Killing, Sweeping, Unkillable, Ended, Postponed, Retrying,
                         Restarting, LeftDown, CrashLoop, GivingUp, Unwinding, AutoShutdown, Commanded,
                         Reloaded, StoppingForeground, KillingForeground, UnkillableExited,
                         ForegroundUnkillable, RunSkipped, ClockJumped, RunningBeforeStart,
                         StoppingBeforeStart, AfterExitEnded, MainChanged, FilesChanged>;

}  // namespace note

struct Note {
    std::string name;  // of the child that it is about
    spec::ChildPtr spec;
    int pid = 0;
    Cause cause = 0;
    note::Any what;
    uint32_t failed_starts = 0;
    std::vector<std::string> supervisors;  // see `supervisors_above`

    template <typename Kind>
    const Kind* as() const {
        return std::get_if<Kind>(&what);
    }
};

}  // namespace supd::engine
