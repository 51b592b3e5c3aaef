#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "supd/base/enums.hpp"
#include "supd/base/fields.hpp"

// Each request of docs/protocol.md, declared once: for the parser, for supctl, for the daemon and for the
// engine. A member's name is its name on the wire, and its initial value is what leaving it out means.
// `required` names the members that cannot be left out, with spaces between them.
namespace supd::request {

// What users see of a child's state.
SUPD_ENUM(ChildStatus, starting, running, stopping, restarting, stopped, done, failed);

SUPD_ENUM(PlanAction, crash, stop, restart, shutdown);

using Names = std::vector<std::string>;

// A client's own name for a request, which is a string or a whole number.
struct Id {
    std::string json;  // empty for none
    SUPD_FIELDS(json);

    explicit operator bool() const { return !json.empty(); }
    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that the compiler compares with
    auto operator<=>(const Id&) const = default;
};

struct Ping {
    static constexpr std::string_view command = "ping", required{};
};

struct Status {
    static constexpr std::string_view command = "status", required{};
    std::string name;
    bool brief = false;
    SUPD_FIELDS(name, brief);
};

struct Start {
    static constexpr std::string_view command = "start", required = "names";
    Names names;
    SUPD_FIELDS(names);
};

struct Stop {
    static constexpr std::string_view command = "stop", required = "names";
    Names names;
    bool force = false;
    SUPD_FIELDS(names, force);
};

struct Restart {
    static constexpr std::string_view command = "restart", required = "names";
    Names names;
    bool cascade = false;
    bool rolling = false;
    SUPD_FIELDS(names, cascade, rolling);
};

// This, RollingReload and ReloadWorkers are commands and not fields, so that no older supd can take one of
// them for the plain command.
struct SurgeRestart {
    static constexpr std::string_view command = "surge_restart", required = "names";
    Names names;
    SUPD_FIELDS(names);
};

struct Signal {
    static constexpr std::string_view command = "signal", required = "signal names";
    std::string signal;  // `parse_signal` accepts it
    Names names;
    SUPD_FIELDS(signal, names);
};

struct Spawn {
    static constexpr std::string_view command = "spawn", required = "pool";
    std::string pool;
    std::string id;
    std::vector<std::string> args;
    std::vector<std::string> env;  // each is NAME=VALUE
    bool follow = false;
    std::string owner;
    SUPD_FIELDS(pool, id, args, env, follow, owner);
};

struct Scale {
    static constexpr std::string_view command = "scale", required = "pool count";
    std::string pool;
    uint32_t count = 0;
    SUPD_FIELDS(pool, count);
};

struct Add {
    static constexpr std::string_view command = "add", required = "supervisor name keys folder";
    std::string supervisor;
    std::string name;
    std::string keys;    // the body of a worker's table, in TOML
    std::string folder;  // the directory that relative paths in `keys` start from
    SUPD_FIELDS(supervisor, name, keys, folder);
};

struct Remove {
    static constexpr std::string_view command = "remove", required = "name";
    std::string name;
    SUPD_FIELDS(name);
};

struct Link {
    static constexpr std::string_view command = "link", required = "names";
    Names names;  // two
    SUPD_FIELDS(names);
};

struct Unlink {
    static constexpr std::string_view command = "unlink", required = "names";
    Names names;  // two
    SUPD_FIELDS(names);
};

struct Monitor {
    static constexpr std::string_view command = "monitor", required = "name";
    std::string name;
    uint64_t from_sequence = 0;  // 0 for the next event
    SUPD_FIELDS(name, from_sequence);
};

struct Wait {
    static constexpr std::string_view command = "wait", required = "name";
    std::string name;
    ChildStatus state = ChildStatus::running;
    SUPD_FIELDS(name, state);
};

struct Health {
    static constexpr std::string_view command = "health", required{};
    Names names;
    SUPD_FIELDS(names);
};

struct Logs {
    static constexpr std::string_view command = "logs", required{};
    std::string name;
    uint32_t lines = 100;
    bool follow = false;
    bool unfinished = false;
    Names names;        // more of them
    std::string since;  // `parse_duration` accepts it
    bool events = false;
    SUPD_FIELDS(name, lines, follow, unfinished, names, since, events);
};

struct Events {
    static constexpr std::string_view command = "events", required{};
    uint32_t recent = 0;
    Names names;
    uint64_t from_sequence = 0;  // 0 for the next event
    SUPD_FIELDS(recent, names, from_sequence);
};

struct Cancel {
    static constexpr std::string_view command = "cancel", required = "target";
    Id target;
    SUPD_FIELDS(target);
};

struct Why {
    static constexpr std::string_view command = "why", required = "name";
    std::string name;
    SUPD_FIELDS(name);
};

struct Show {
    static constexpr std::string_view command = "show", required = "name";
    std::string name;
    SUPD_FIELDS(name);
};

struct Exec {
    static constexpr std::string_view command = "exec", required = "name";
    std::string name;
    SUPD_FIELDS(name);
};

// A size of 0 leaves that of the terminal as it is.
struct Attach {
    static constexpr std::string_view command = "attach", required = "name";
    std::string name;
    uint32_t rows = 0;
    uint32_t columns = 0;
    SUPD_FIELDS(name, rows, columns);
};

struct TerminalInput {
    static constexpr std::string_view command = "terminal_input", required = "name";
    std::string name;
    std::string keys;  // `from_hex` accepts it
    uint32_t rows = 0;
    uint32_t columns = 0;
    SUPD_FIELDS(name, keys, rows, columns);
};

struct Plan {
    static constexpr std::string_view command = "plan", required = "action";
    PlanAction action = PlanAction::crash;
    std::string name;  // for every action but `shutdown`
    SUPD_FIELDS(action, name);
};

struct Reload {
    static constexpr std::string_view command = "reload", required{};
    bool dry_run = false;
    SUPD_FIELDS(dry_run);
};

struct RollingReload {
    static constexpr std::string_view command = "rolling_reload", required{};
    bool dry_run = false;
    SUPD_FIELDS(dry_run);
};

struct ReloadWorkers {
    static constexpr std::string_view command = "reload_workers", required = "names";
    Names names;
    SUPD_FIELDS(names);
};

struct ReloadChildren {
    static constexpr std::string_view command = "reload_children", required{};
    Names names;
    bool dry_run = false;
    SUPD_FIELDS(names, dry_run);
};

struct Drop {
    static constexpr std::string_view command = "drop", required = "names";
    Names names;
    SUPD_FIELDS(names);
};

struct RestartTree {
    static constexpr std::string_view command = "restart_tree", required{};
};

struct Upgrade {
    static constexpr std::string_view command = "upgrade", required{};
};

struct Shutdown {
    static constexpr std::string_view command = "shutdown", required{};
    bool force = false;
    SUPD_FIELDS(force);
};

// From a supd to its supervisor processes.
struct InheritGroup {
    static constexpr std::string_view command = "inherit_group", required{};
    std::string gid;  // of the read_group; empty for none
    SUPD_FIELDS(gid);
};

using Any = std::variant<Ping, Status, Start, Stop, Restart, SurgeRestart, Signal, Spawn, Scale, Add, Remove,
                         Link, Unlink, Monitor, Wait, Health, Logs, Events, Why, Show, Exec, Attach,
                         TerminalInput, Plan, Reload, RollingReload, ReloadWorkers, ReloadChildren, Drop,
                         RestartTree, Upgrade, Shutdown, InheritGroup, Cancel>;

}  // namespace supd::request
