#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "supd/base/enums.hpp"
#include "supd/base/fields.hpp"
#include "supd/base/time.hpp"
#include "supd/spec/worker.hpp"

// The immutable description of a tree.
namespace supd::spec {

SUPD_ENUM(Restart, permanent, transient, temporary);
SUPD_ENUM(Strategy, one_for_one, one_for_all, rest_for_one, simple_one_for_one);
SUPD_ENUM(AutoShutdown, never, any_significant, all_significant);
// When a supervisor treats its children at once. A tree file writes `never` and `always` as false and true.
SUPD_ENUM(Parallel, never, start, always);
SUPD_ENUM(LogFormat, text, json, raw, pretty);
SUPD_ENUM(LogOverflow, block, drop);
SUPD_ENUM(LogLevel, info, warning, error);
SUPD_ENUM(OwnLines, stderr_, stdout_, null);
SUPD_ENUM(CgroupUse, auto_, off, required);
SUPD_ENUM(SignalAction, stop, restart_tree, reopen_logs, ignore);

struct Shutdown {
    Duration timeout = 5s;
    bool brutal_kill = false;

    SUPD_FIELDS(timeout, brutal_kill);
    bool operator==(const Shutdown&) const = default;
};

// `backoff = false` is two zeros.
struct Backoff {
    Duration min = 100ms;
    Duration max = 30s;

    SUPD_FIELDS(min, max);
    bool operator==(const Backoff&) const = default;
};

struct Child;
using ChildPtr = std::shared_ptr<const Child>;

struct Supervisor {
    std::vector<ChildPtr> children;  // a pool has one, its template
    Strategy strategy = Strategy::one_for_one;
    std::optional<uint32_t> intensity;  // see `intensity_of` for the default
    Duration period = 10s;
    Backoff backoff;
    Parallel parallel = Parallel::never;
    AutoShutdown auto_shutdown = AutoShutdown::never;
    uint32_t instances = 0;

    SUPD_FIELDS(children, strategy, intensity, period, backoff, parallel, auto_shutdown, instances);
    bool is_pool() const { return strategy == Strategy::simple_one_for_one; }
    bool starts_in_parallel() const { return parallel != Parallel::never || is_pool(); }
    bool stops_in_parallel() const { return parallel == Parallel::always || is_pool(); }
};

// Has either a `worker` or a `supervisor`. Root's `shutdown` is `[daemon] shutdown_timeout`.
struct Child {
    std::string name;
    Restart restart = Restart::permanent;
    bool significant = false;
    bool optional = false;
    bool autostart = true;
    Shutdown shutdown;
    Command command;
    std::shared_ptr<const Worker> worker;  // shared by workers that differ only in the fields above
    std::shared_ptr<const Supervisor> supervisor;

    SUPD_FIELDS(name, restart, significant, optional, autostart, shutdown, command, worker, supervisor);
    bool is_pool() const { return supervisor && supervisor->is_pool(); }
    bool is_scheduled() const { return worker && worker->schedule; }
    StartRetries start_retries() const { return worker ? worker->start_retries : StartRetries{}; }
    bool starts_at_boot() const { return !worker || worker->start_at_boot; }
    bool can_reload() const {
        return worker && (worker->reload_signal != 0 || !worker->reload_command.argv.empty());
    }
    bool is_supervisor_process() const { return worker && !worker->exec_context.tree_file.empty(); }
};

struct Daemon {
    std::string state_dir;  // empty for the runtime directory
    Duration shutdown_timeout = forever;
    LogFormat log_format = LogFormat::text;
    LogOverflow log_overflow = LogOverflow::block;
    std::optional<Output> log_file;
    OwnLines own_lines = OwnLines::stderr_;
    LogLevel log_level = LogLevel::info;
    CgroupUse cgroup = CgroupUse::auto_;
    Command on_failure;
    std::string history_file;
    std::string read_group;         // a name or a number
    std::vector<EnvFile> env_file;  // in a supervisor process, those of the supd above come first
    std::string pid_file;
    std::map<int, SignalAction> signals;  // in place of what those signals usually do
    uint32_t socket_mode = 0600;
    std::string socket_owner;  // "USER" or "USER:GROUP"

    SUPD_FIELDS(state_dir, shutdown_timeout, log_format, log_overflow, log_file, own_lines, log_level, cgroup,
                on_failure, history_file, read_group, env_file, pid_file, signals, socket_mode, socket_owner);
    bool admits_others() const {
        return !read_group.empty() || (socket_mode & 0022) != 0 || !socket_owner.empty();
    }
    bool operator==(const Daemon&) const = default;
};

struct Tree {
    ChildPtr root;
    ChildPtr defaults;  // a nameless worker made of the main file's [defaults], for children added by hand
    Daemon daemon;
    std::vector<std::string> default_keys;  // those that are written in [defaults]

    SUPD_FIELDS(root, defaults, daemon, default_keys);
};

// A root with no children.
Tree empty_tree();

// Why this cannot be the name of a child or the ID of an instance, or nothing if it can.
std::optional<std::string> name_problem(std::string_view name);

// How many restarts a supervisor allows within its period, given how many instances it has now.
uint32_t intensity_of(const Supervisor& supervisor, size_t instances);

// The wait before a restart. `earlier_restarts` counts the restarts since the child last stayed up for
// `period`.
Duration backoff_delay(const Backoff& backoff, uint32_t earlier_restarts);

// The wait before the retry with this number, where each waits one `step` longer than the last.
Duration stepped_delay(Duration step, uint32_t retry);

// How many workers and supervisors start with this child, itself included. Saturates above bounds::children.
size_t size_of(const Child& child);

// How long stopping this child can take, if every worker uses all of its `shutdown`. Workers for which
// `counts` is false are left out.
Duration longest_stop(const Child& child, const std::function<bool(const Child&)>& counts = nullptr);

// Each command that a worker has, with its key.
std::vector<std::pair<std::string_view, const Command*>> commands_of(const Child& worker);

// Whether a process that was started from `before` can keep running under `after`.
bool same_process(const Child& before, const Child& after);

// Whether a run of a scheduled worker is left to finish, though the next one may be another process.
bool finishes_its_run(const Child& before, const Child& after);

// Whether every setting is equal, apart from the name, the command, and a supervisor's children and
// instances.
bool same_policy(const Child& before, const Child& after);

// Calls `visit(child)` for `top` and all below it, in start order.
template <typename Visit>
void walk(const Child& top, const Visit& visit) {
    visit(top);
    if (!top.supervisor) return;
    for (const ChildPtr& child : top.supervisor->children) walk(*child, visit);
}

}  // namespace supd::spec
