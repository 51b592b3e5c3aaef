#pragma once

#include <string>
#include <variant>
#include <vector>

#include "supd/engine/notes.hpp"

// All that comes out of the engine. Each action carries what is needed to perform it.
namespace supd::engine {

// The worker that an action is for, as it was when the action was decided.
struct Subject {
    Run run;
    std::string name;
    spec::ChildPtr spec;
    int pid = 0;
    std::vector<std::string> env;  // of `supctl spawn`; each is NAME=VALUE
    SUPD_FIELDS(run, name, spec, pid, env);

    const spec::Worker& worker() const { return *spec->worker; }
    std::string_view instance() const;  // its ID, in a pool
};

// Answered by `Spawned` or `SpawnFailed`.
struct Spawn {
    Subject subject;
    std::vector<std::string> args;  // those of `supctl spawn`
};

// The worker is ready, or has a reloaded spec: check its health and its watchdog as that spec says.
struct StartChecks {
    Subject subject;
};

struct StopChecks {
    Run run;
};

// Its stop signal, for its `stop_scope`. Like the next one and Kill, it also ends the worker's checks.
struct Stop {
    Subject subject;
};

// Answered by `StopCommandExited`, unless KillStopCommand comes first.
struct RunStopCommand {
    Subject subject;
};

struct KillStopCommand {
    Run run;
};

// Answered by `HookExited`, also after StopHook or KillHook.
struct RunHook {
    Subject subject;
    HookKind kind = HookKind::before_start;
    ExitInfo exit;  // for `after_exit`
};

// TERM for the family of a `before_start`.
struct StopHook {
    Run run;
};

struct KillHook {
    Run run;
    HookKind kind = HookKind::before_start;
};

// Looks once for a living member of the family that is `named`, or else that the pid file names. While the
// main process is alive, only it will do. Answered by `MainFound` or `MainNotFound`, if `is_looking_for_main`
// by then.
struct FindMain {
    Subject subject;
    int named = 0;
    bool may_be_stale = false;  // the file may be left from an earlier run
};

// Answered by `ReloadCommandExited`, unless KillReloadCommand comes first.
struct RunReloadCommand {
    Subject subject;
};

struct KillReloadCommand {
    Run run;
};

// TERM for what the main process left behind.
struct Sweep {
    Run run;
    bool only_orphans = false;  // a process whose parent is alive is left to that parent
};

// KILL for the whole family.
struct Kill {
    Run run;
};

struct SendSignal {
    Run run;
    int signal = 0;
};

// The message that a link or a monitor sends.
struct ExitMessage {
    bool from_link = false;  // EXIT, where a monitor gets DOWN
    int pid = 0;
    std::string name;
    std::string reason;
    ExitSummary summary;
    uint64_t missed = 0;  // earlier messages that the daemon had no room for
    SUPD_FIELDS(from_link, pid, name, reason, summary, missed);
};

struct Deliver {
    Subject to;
    ExitMessage message;
    bool even_if_stopping = false;  // else it is only for a worker that is up
};

// A worker has left the tree for good, so what is kept in its name can go.
struct Forget {
    std::string name;
};

// A supervisor above this worker gave up, and the worker's saved state may be the cause.
struct SetAside {
    std::string name;
};

// A command is valid and under way. One that is refused gets only its Reply.
struct Accepted {
    RequestId request = no_request;
    std::string name;  // of the instance that `spawn` made
};

struct Reply {
    enum class Outcome : uint8_t { done, failed, no_such_name };

    RequestId request = no_request;
    Outcome outcome = Outcome::done;
    std::string message;
    std::vector<std::string> notices;
    std::string failed_worker;  // its last output may explain the message
};

// The instance that this `spawn` follows has left the tree, or is down and will not start again.
struct FollowedEnded {
    RequestId request = no_request;
    ExitInfo exit;
};

struct StartForeground {};
struct StopForeground {};  // TERM and CONT
struct SweepForeground {};
struct KillForeground {};
struct SignalForeground {
    int signal = 0;
};

// Read the tree file, and answer with a ReloadTree command.
struct ReadTreeFile {
    bool restarts = false;  // see ReloadTree
};

struct ReopenLogs {};

struct SpecsChanged {};

// Root is running: after the boot, and again after each `start root`.
struct TreeUp {};

struct ShutdownRequested {};

// The tree and the foreground have ended, and supd is to exit. Only replies follow.
struct Finished {
    int status = 0;
    std::vector<std::string> unkillable;  // the workers, or the foreground, that KILL has not ended
};

using Action =
    std::variant<Spawn, StartChecks, StopChecks, Stop, RunStopCommand, KillStopCommand, RunReloadCommand,
                 KillReloadCommand, Sweep, Kill, SendSignal, Deliver, Forget, SetAside, Accepted, Reply,
                 StartForeground, StopForeground, SweepForeground, KillForeground, SignalForeground,
                 ReadTreeFile, ReopenLogs, SpecsChanged, TreeUp, ShutdownRequested, Finished, RunHook,
                 StopHook, KillHook, FindMain, FollowedEnded, Note>;

}  // namespace supd::engine
