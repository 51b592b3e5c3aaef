#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "supd/engine/exit_info.hpp"
#include "supd/spec/tree.hpp"

// All that goes into the engine, and all that comes out.
namespace supd::engine {

using NodeId = uint32_t;  // small, and reused once a child has left the tree
inline constexpr NodeId no_node = std::numeric_limits<NodeId>::max();
inline constexpr NodeId root_node = 0;

using RequestId = uint64_t;  // chosen by the caller, and unlike any that is unanswered
using Cause = uint32_t;      // shared by all that follows from one crash or command; 0 is the boot

// One life of a worker. News of an earlier one is dropped.
struct Run {
    NodeId node = no_node;
    uint32_t serial = 0;

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that the compiler compares with
    auto operator<=>(const Run&) const = default;
};

// Events

struct Boot {};
struct Tick {};  // `next_deadline` has come; harmless if it has not

struct Spawned {
    Run run;
    int pid = 0;
};

struct SpawnFailed {
    Run run;
    std::string message;
};

struct BecameReady {
    Run run;
};

// The main process has ended. If its family remains, the run lasts until `Swept`.
struct Exited {
    Run run;
    uint8_t code = 0;
    uint8_t signal = 0;
    bool family_remains = false;
    std::string detail;
};

struct Swept {
    Run run;
};

struct HealthFailed {
    Run run;
    ExitReason why = ExitReason::unhealthy;
    std::string detail;
};

// The worker asks that its start or stop may take this much longer.
struct ExtendTimeout {
    Run run;
    Duration time{};
};

struct Command {
    enum class Verb : uint8_t {
        start,
        stop,
        restart,
        spawn,
        scale,
        add,
        remove,
        link,
        unlink,
        reload,
        shutdown
    };

    RequestId request = 0;
    Verb verb = Verb::start;
    std::vector<std::string> names;  // for spawn, scale and add: the supervisor
    bool force = false;
    bool cascade = false;
    bool rolling = false;
    std::string id;
    std::vector<std::string> args;
    uint32_t count = 0;
    spec::ChildPtr child;  // what to add, or the new root
    std::string story;     // where a shutdown or reload came from, if not from supctl
};

using Event = std::variant<Boot, Tick, Spawned, SpawnFailed, BecameReady, Exited, Swept, HealthFailed,
                           ExtendTimeout, Command>;

// Actions

struct Spawn {
    Run run;
};

// Its stop signal or stop command.
struct Stop {
    Run run;
};

// TERM for what the main process left behind.
struct Sweep {
    Run run;
};

// KILL for the whole family.
struct Kill {
    Run run;
};

struct Deliver {
    Run to;
    bool from_link = false;  // EXIT, where a monitor gets DOWN
    int pid = 0;
    std::string name;
    std::string reason;
};

// A command is valid and under way. One that is refused gets only its Reply.
struct Accepted {
    RequestId request = 0;
    std::string name;  // of the instance that `spawn` made
};

struct Reply {
    enum class Outcome : uint8_t { done, failed, no_such_name };

    RequestId request = 0;
    Outcome outcome = Outcome::done;
    std::string message;
};

// Something happened: the source of supd's own lines, of `events` and of `why`.
struct Note {
    enum class Kind : uint8_t {
        starting,
        ready,
        stopping,
        killing,
        sweeping,
        unkillable,
        ended,
        retrying,
        restarting,
        left_down,
        crash_loop,
        giving_up,
        unwinding,
        auto_shutdown,
        commanded,
        reloaded,
    };

    Kind kind = Kind::starting;
    bool routine = false;  // another note says as much, so a log can do without it
    bool failure = false;  // of an `ended` child
    Cause cause = 0;
    int pid = 0;
    std::string name;
    std::string message;
    std::string reason;  // of an `ended` child
};

std::string_view name_of(Note::Kind kind);

// A worker has left the tree for good, so what is kept in its name can go.
struct Forget {
    std::string name;
};

// A supervisor above this worker gave up, and the worker's saved state may be the cause.
struct SetAside {
    std::string name;
};

struct SpecsChanged {};

// Root is running: after the boot, and again after each `start root`.
struct TreeUp {};

// The last action but for replies.
struct TreeDown {
    ExitInfo end;
};

using Action = std::variant<Spawn, Stop, Sweep, Kill, Deliver, Accepted, Reply, Note, Forget, SetAside,
                            SpecsChanged, TreeUp, TreeDown>;

}  // namespace supd::engine
