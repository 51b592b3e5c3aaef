#pragma once

#include <csignal>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/enums.hpp"
#include "supd/base/fields.hpp"
#include "supd/base/time.hpp"
#include "supd/spec/schedule.hpp"

// How a worker is run. Paths are absolute, and `${env:...}` has been replaced, but see `env_reference`.
namespace supd::spec {

// Stands for `${instance:id}` in any text below. NUL is free for this, as no argument or path can hold one.
inline constexpr char instance_placeholder = '\0';
std::string for_instance(std::string_view text, std::string_view id);
inline bool varies_by_instance(std::string_view text) {
    return text.find(instance_placeholder) != std::string_view::npos;
}

// A value from `[daemon] env_file` may be a secret. So a command or an `env` value holds only a reference to
// it, which is filled in at each start: a byte that UTF-8 never has, and then "${env:NAME}".
std::string env_reference(std::string_view name);
bool has_env_reference(std::string_view text);
std::string replace_env_references(std::string_view text,
                                   const std::function<std::string(const std::string& name)>& replacement);

// The value of a count that is written as "infinity".
inline constexpr uint32_t unlimited = std::numeric_limits<uint32_t>::max();

struct Command {
    std::vector<std::string> argv;
    // argv is {"/bin/sh", "-c", SCRIPT, "sh", VALUE...}, and SCRIPT shifts the VALUEs away before it begins.
    bool through_shell = false;

    SUPD_FIELDS(argv, through_shell);
    bool has_env_references() const;
    bool operator==(const Command&) const = default;
};

// What to execute for one instance, with `spawn`'s arguments appended as literal text.
std::vector<std::string> arguments_of(const Command& command, std::string_view id,
                                      const std::vector<std::string>& appended = {});

SUPD_ENUM(ProbeKind, tcp, unix_socket, http, command);

struct Probe {
    using Kind = ProbeKind;
    Kind kind = Kind::tcp;
    std::string target;  // "host:port", a path, or a URL
    Command command;

    SUPD_FIELDS(kind, target, command);
    bool operator==(const Probe&) const = default;
};

// A tree file writes the kinds before `fd` as keywords, and the rest as tables.
SUPD_ENUM(ReadyKind, exec, notify, exit, fd, log, probe);

struct Ready {
    using Kind = ReadyKind;
    Kind kind = Kind::exec;
    int fd = -1;
    std::string log_text;
    Probe probe;

    SUPD_FIELDS(kind, fd, log_text, probe);
    bool operator==(const Ready&) const = default;
};

struct Health {
    Probe probe;
    Duration interval = 10s;
    Duration timeout = 3s;
    uint32_t failures = 3;

    SUPD_FIELDS(probe, interval, timeout, failures);
    bool operator==(const Health&) const = default;
};

// A tree file writes the kinds before `file` as keywords.
SUPD_ENUM(OutputKind, capture, inherit, null, file);

struct Output {
    using Kind = OutputKind;
    Kind kind = Kind::capture;
    std::string path;
    uint64_t max_size = 10'000'000;  // 0 is "infinity"
    uint32_t keep = 5;
    std::optional<uint32_t> mode;
    std::string owner;  // as ExecContext::user
    std::optional<uint32_t> create_mode;
    bool owner_only = false;
    bool clear_at_boot = false;
    bool verbatim = false;
    bool echo = false;

    SUPD_FIELDS(kind, path, max_size, keep, mode, owner, create_mode, owner_only, clear_at_boot, verbatim,
                echo);
    bool has_permissions() const { return mode || !owner.empty(); }
    bool operator==(const Output&) const = default;
};

SUPD_ENUM(ListenKind, tcp, udp, unix_socket);

struct Listen {
    using Kind = ListenKind;
    Kind kind = Kind::tcp;
    std::string address;  // "host:port", where host is an IP address, "localhost", "*" or empty; or a path

    SUPD_FIELDS(kind, address);
    bool operator==(const Listen&) const = default;
};

struct Limit {
    std::string name;  // as in the tree file
    int resource = 0;  // RLIMIT_*
    uint64_t soft = 0;
    uint64_t hard = 0;

    SUPD_FIELDS(name, resource, soft, hard);
    bool operator==(const Limit&) const = default;
};

struct OnDown {
    int signal = 0;
    Command command;

    SUPD_FIELDS(signal, command);
    bool operator==(const OnDown&) const = default;
};

struct EnvFile {
    std::string path;
    bool optional = false;
    bool follows_any_link = false;  // only a path that is not in a list does, as it did in release 1.0.0

    SUPD_FIELDS(path, optional, follows_any_link);
    bool operator==(const EnvFile&) const = default;
};

// The files of `[daemon] env_file`, for a worker that uses them.
struct DaemonEnv {
    std::vector<EnvFile> files;
    uint64_t digest = 0;  // of their variables when the tree file was read, so that a reload sees a change

    SUPD_FIELDS(files, digest);
    bool operator==(const DaemonEnv&) const = default;
};

struct Directory {
    std::string path;
    std::optional<uint32_t> mode;

    SUPD_FIELDS(path, mode);
    bool operator==(const Directory&) const = default;
};

// What a process is given when it starts. A reload restarts the worker if any of it has changed, and reports
// the field by name, so name a field after its key.
struct ExecContext {
    std::map<std::string, std::string> env;
    std::map<std::string, std::string> secrets;  // the rest of the key `env`: the path of each value's file
    std::vector<EnvFile> env_file;
    DaemonEnv daemon_env;
    std::optional<uint32_t> port_offset;
    std::string directory;
    std::vector<Directory> directories;
    bool inherit_env = true;
    bool stdin_open = false;
    bool tty = false;
    std::string user;  // "name", "uid", or either with ":group"
    bool user_env = true;
    std::optional<uint32_t> umask;
    std::optional<int> nice;
    std::vector<Limit> limits;
    // These three are for the whole family, and 0 is no limit.
    uint64_t memory_max = 0;
    uint32_t cpu_max = 0;  // in thousandths of a core
    uint32_t processes_max = 0;
    std::optional<int> oom_score_adj;
    std::optional<std::vector<std::string>> capabilities;  // as `capability_names` gives them
    bool no_new_privileges = false;
    std::optional<std::vector<std::string>> writable;
    Output output;
    std::optional<Output> error_output;  // without one, stderr goes with stdout
    Duration watchdog = forever;
    std::vector<Listen> listen;
    std::optional<uint32_t> listen_mode;
    std::string listen_owner;
    uint32_t fd_store = 0;
    bool scratch_state = false;
    std::string pid_file;
    // Set for a supervisor that is a supd process. It is run as a worker that has no command.
    std::string tree_file;

    SUPD_FIELDS(env, secrets, env_file, daemon_env, port_offset, directory, directories, inherit_env,
                stdin_open, tty, user, user_env, umask, nice, limits, memory_max, cpu_max, processes_max,
                oom_score_adj, capabilities, no_new_privileges, writable, output, error_output, watchdog,
                listen, listen_mode, listen_owner, fd_store, scratch_state, pid_file, tree_file);
    // A supervisor process with a `user` gets none of supd's.
    bool inherits_variables() const { return inherit_env && (tree_file.empty() || user.empty()); }
    bool has_variables_in_files() const { return !env_file.empty() || !secrets.empty(); }
    bool operator==(const ExecContext&) const = default;
};

// Whether supd makes this path before a start, as one of the `directories` or as a parent of one.
bool is_in_directories(const ExecContext& exec_context, std::string_view path);

SUPD_ENUM(StopScope, main, family);
SUPD_ENUM(NotifyFrom, any, main);
SUPD_ENUM(AfterRetries, fail, stay_down);

struct StartRetries {
    uint32_t count = 0;
    std::optional<Duration> step;  // without one, the waits are those of its supervisor's backoff
    AfterRetries then = AfterRetries::fail;

    SUPD_FIELDS(count, step, then);
    bool stays_down() const { return then == AfterRetries::stay_down; }
    bool operator==(const StartRetries&) const = default;
};

struct Worker {
    ExecContext exec_context;

    // How supd treats the process. A reload changes these without a restart.
    std::vector<int> success{0};
    int stop_signal = SIGTERM;
    StopScope stop_scope = StopScope::main;
    Command stop_command;
    Command before_start;
    Command after_exit;
    Ready ready;
    NotifyFrom notify_from = NotifyFrom::any;
    Duration start_timeout = 60s;
    StartRetries start_retries;
    bool start_at_boot = true;
    Duration min_uptime{};
    int reload_signal = 0;
    Command reload_command;
    std::optional<Health> health;
    std::vector<std::string> links;
    bool trap_exit = false;
    std::vector<std::string> monitors;
    OnDown on_down;
    std::optional<Schedule> schedule;  // its Child is then temporary, and has no `autostart`
    Duration max_runtime = forever;
    bool recycle = false;
    bool keep_trying = false;
    std::vector<std::string> watch;  // patterns as they were written, from its `directory`

    SUPD_FIELDS(exec_context, success, stop_signal, stop_scope, stop_command, before_start, after_exit, ready,
                notify_from, start_timeout, start_retries, start_at_boot, min_uptime, reload_signal,
                reload_command, health, links, trap_exit, monitors, on_down, schedule, max_runtime, recycle,
                keep_trying, watch);
    bool receives_messages() const { return trap_exit || !monitors.empty(); }
    bool operator==(const Worker&) const = default;
};

}  // namespace supd::spec
