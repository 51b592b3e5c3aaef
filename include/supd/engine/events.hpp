#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "supd/engine/exit_info.hpp"
#include "supd/engine/ids.hpp"
#include "supd/request/request.hpp"
#include "supd/spec/tree.hpp"

// All that goes into the engine.
namespace supd::engine {

struct Boot {
    std::string foreground;         // the program of `supd -- COMMAND`, if there is one
    std::vector<std::string> only;  // the children that start; all, if it is empty
    SUPD_FIELDS(foreground, only);
};

// `next_deadline` has come; harmless if it has not.
struct Tick {
    Time up_to = never;  // a child's later deadline waits for the next one, even if it has passed by now
    SUPD_FIELDS(up_to);
};

// supd has just been held up for this long, which counts against no child's timeout.
struct Delayed {
    Duration time{};
    SUPD_FIELDS(time);
};

// `Jobs::next_deadline` has come; harmless if it has not. A tree can be at rest while it waits for this.
struct JobTick {};

// The wall clock shows this time, and not the one that the engine would expect.
struct ClockSet {
    spec::WallTime time;
    SUPD_FIELDS(time);
};

// Files that these workers watch have changed, the last of them at that time.
struct FilesChanged {
    std::vector<std::string> workers;
    std::string files;  // in words
    Time at{};
    SUPD_FIELDS(workers, files, at);
};

// Nobody waits any longer for the instance that this `spawn` follows.
struct CallerLeft {
    RequestId request = no_request;
    SUPD_FIELDS(request);
};

// Events about one run of a worker

struct Spawned {
    Run run;
    int pid = 0;
    SUPD_FIELDS(run, pid);
};

struct SpawnFailed {
    Run run;
    std::string message;       // empty if the spawn was cancelled before it was tried
    bool is_shortage = false;  // the machine lacks processes, descriptors, memory or disk space
    uint8_t spawn_errno = 0;
    SUPD_FIELDS(run, message, is_shortage, spawn_errno);
};

struct BecameReady {
    Run run;
    std::optional<int> sender;  // of READY=1
    SUPD_FIELDS(run, sender);
};

// Whether the kernel's OOM killer has ended a process of a run, and for lack of whose memory.
SUPD_ENUM(OomKill, none, memory_max, outer_limit);

// The main process has exited. If its family remains, the run lasts until `Swept`.
struct Exited {
    Run run;
    uint8_t code = 0;
    uint8_t signal = 0;
    bool family_remains = false;
    std::string last_status;  // the last answer of its readiness probe, or else its STATUS= text
    OomKill oom_kill = OomKill::none;
    SUPD_FIELDS(run, code, signal, family_remains, last_status, oom_kill);
};

struct Swept {
    Run run;
    SUPD_FIELDS(run);
};

// The run's family has been measured at this many bytes.
struct MemoryExceeded {
    Run run;
    uint64_t bytes = 0;
    SUPD_FIELDS(run, bytes);
};

struct HealthFailed {
    Run run;
    ExitReason reason = ExitReason::unhealthy;
    std::string detail;
    SUPD_FIELDS(run, reason, detail);
};

// EXTEND_TIMEOUT_USEC: its start or stop may take this much longer.
struct ExtendTimeout {
    Run run;
    Duration time{};
    SUPD_FIELDS(run, time);
};

// supd is late with its own part of this run's start or stop, so at least this much time is left for that.
struct RunDelayed {
    Run run;
    Duration time{};
    SUPD_FIELDS(run, time);
};

// STOPPING=1: it has begun to stop by itself.
struct StopAnnounced {
    Run run;
    SUPD_FIELDS(run);
};

// READY=1 from the main process: an earlier STOPPING=1, perhaps from a program that it ran, does not hold.
struct StopWithdrawn {
    Run run;
    SUPD_FIELDS(run);
};

struct StopCommandExited {
    Run run;
    std::string error;  // empty if it exited 0
    bool was_run = true;
    SUPD_FIELDS(run, error, was_run);
};

SUPD_ENUM(HookKind, before_start, after_exit);

struct HookExited {
    Run run;
    HookKind kind = HookKind::before_start;
    std::string error;  // empty if it exited 0
    bool was_run = true;
    SUPD_FIELDS(run, kind, error, was_run);
};

// MAINPID=. Nobody has checked that pid yet.
struct MainNamed {
    Run run;
    int pid = 0;
    SUPD_FIELDS(run, pid);
};

// This member of the family is its main process from now on.
struct MainFound {
    Run run;
    int pid = 0;
    uint64_t start_time = 0;  // for a recovery, to tell it from a later process with that pid
    SUPD_FIELDS(run, pid, start_time);
};

struct MainNotFound {
    Run run;
    std::string problem;
    SUPD_FIELDS(run, problem);
};

struct ReloadCommandExited {
    Run run;
    std::string error;  // empty if it exited 0
    SUPD_FIELDS(run, error);
};

// Events about supd itself, and about the COMMAND of `supd -- COMMAND`, which is called the foreground

struct Signalled {
    int signal = 0;
    bool is_hang_up = false;                   // a HUP because supd's terminal has gone
    std::optional<spec::SignalAction> action;  // from `[daemon] signals`
    SUPD_FIELDS(signal, is_hang_up, action);
};

// If its family remains, `ForegroundSwept` follows.
struct ForegroundExited {
    int status = 0;  // as a shell would give it, also when the program could not be executed
    bool family_remains = false;
    SUPD_FIELDS(status, family_remains);
};

struct ForegroundSwept {};

// Commands. Most are the protocol's own requests; these three are not.

struct AddChild {
    std::string supervisor;
    spec::ChildPtr child;
    SUPD_FIELDS(supervisor, child);
};

struct ReloadTree {
    spec::ChildPtr root;
    std::vector<std::string> changes;  // for the log
    bool by_signal = false;
    bool rolling = false;
    bool by_edit = false;  // `--dev` has seen a file change
    std::vector<std::string>
        replaced;           // children of root of which nothing is kept, not even an earlier stop by hand
    bool restarts = false;  // root stops, and starts with nothing but the new spec
    SUPD_FIELDS(root, changes, by_signal, rolling, by_edit, replaced, restarts);
};

// A shutdown that no client has asked for.
SUPD_ENUM(ShutdownTrigger, signal, hang_up, foreground_exit, crash_limit, keeper_died);
struct OwnShutdown {
    ShutdownTrigger trigger = ShutdownTrigger::signal;
    int number = 0;  // the signal, or the foreground's exit status
    std::string foreground;
    bool force = false;
    SUPD_FIELDS(trigger, number, foreground, force);
};

using CommandBody =
    std::variant<request::Start, request::Stop, request::Restart, request::Spawn, request::Scale,
                 request::Remove, request::Link, request::Unlink, request::Shutdown, AddChild, ReloadTree,
                 OwnShutdown, request::SurgeRestart, request::ReloadWorkers>;

// It gets exactly one Reply, unless it is a shutdown with `no_request`.
struct Command {
    RequestId request = no_request;
    CommandBody body;
    SUPD_FIELDS(request, body);
};

using Event =
    std::variant<Boot, Tick, Spawned, SpawnFailed, BecameReady, Exited, Swept, HealthFailed, ExtendTimeout,
                 StopAnnounced, StopWithdrawn, StopCommandExited, Signalled, ForegroundExited,
                 ForegroundSwept, Delayed, RunDelayed, Command, JobTick, ClockSet, HookExited, MainNamed,
                 MainFound, MainNotFound, ReloadCommandExited, MemoryExceeded, FilesChanged, CallerLeft>;

}  // namespace supd::engine
