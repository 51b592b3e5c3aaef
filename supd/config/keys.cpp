#include "keys.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "compound_values.hpp"
#include "confinement_keys.hpp"
#include "file_values.hpp"
#include "job_keys.hpp"
#include "signals_key.hpp"
#include "start_keys.hpp"
#include "supd/base/bounds.hpp"
#include "watch_key.hpp"

namespace supd::config {
namespace {

SUPD_ENUM(Stdin, null, open);

std::vector<NameAtPosition> read_names(const Value& value) {
    std::vector<NameAtPosition> names;
    value.each_item(R"(an array of names, such as ["db", "web"])", [&](const Value& item) {
        if (!item.is(TomlNode::Type::string)) item.expected("names in quotes");
        names.push_back({std::string{trim(item.text_without_instance("names"))}, item.node().position});
    });
    return names;
}

// Sorted and without duplicates, so that another order in the file is no change.
std::vector<std::string> read_peers(const Value& value) {
    std::set<std::string> names;
    for (NameAtPosition& each : read_names(value)) names.insert(std::move(each.name));
    return {names.begin(), names.end()};
}

std::vector<int> read_exit_codes(const Value& value) {
    std::set<int> codes;
    value.each_item("an array of exit codes, such as [0, 143]",
                    [&](const Value& code) { codes.insert(static_cast<int>(code.integer(0, 255))); });
    return {codes.begin(), codes.end()};
}

uint64_t read_memory_max(const Value& value) {
    if (value.is_word("infinity")) return 0;
    constexpr uint64_t least = 1'000'000;
    const uint64_t bytes = value.size();
    if (bytes < least) value.expected(R"(a size of at least "1MB", such as "256MB", or "infinity")");
    return bytes;
}

uint32_t read_cpu_max(const Value& value) {
    if (value.is_word("infinity")) return 0;
    constexpr std::string_view what = R"(a number of cores from 0.01 to 10000, such as 0.5, or "infinity")";
    const std::string text{trim(value.text_without_instance(what))};
    char* end = nullptr;
    const double cores = std::strtod(text.c_str(), &end);
    if (*end != '\0' || std::isnan(cores) || cores < 0.01 || cores > 10'000) value.expected(what);
    return static_cast<uint32_t>(std::lround(cores * 1000));
}

uint32_t read_processes_max(const Value& value) {
    constexpr int64_t kernel_limit = 1 << 22;
    if (value.is_word("infinity")) return 0;
    return static_cast<uint32_t>(value.integer(1, kernel_limit, R"(, or "infinity")"));
}

spec::ExecContext& exec(ParsedChild& parsed) { return parsed.worker.exec_context; }

constexpr Key<ParsedChild> child_key_table[] = {
    {"enabled", "With false, it is left out of the tree, as if it were not written.", "false",
     schema::boolean, [](const Value& v, ParsedChild& c) { c.enabled = v.boolean(); }},
    {"restart", R"(After which exits it is restarted. Default: "permanent".)", "'temporary'",
     schema::one_of<spec::Restart>,
     [](const Value& v, ParsedChild& c) { c.child.restart = v.choice<spec::Restart>(); }},
    {"shutdown", R"(How long it has to stop. Default: "5s" for a worker, "infinity" for a supervisor.)",
     "'1m'", shutdown_schema, [](const Value& v, ParsedChild& c) { c.child.shutdown = read_shutdown(v); }},
    {"significant",
     "Its exit counts towards its supervisor's auto_shutdown.",
     {"true", "restart = 'transient'"},
     schema::boolean,
     [](const Value& v, ParsedChild& c) { c.child.significant = v.boolean(); }},
    {"optional", "Its siblings go on starting if its first start fails.", "true", schema::boolean,
     [](const Value& v, ParsedChild& c) { c.child.optional = v.boolean(); }},
    {"autostart", "With false, it runs only when a command names it.", "false", schema::boolean,
     [](const Value& v, ParsedChild& c) { c.child.autostart = v.boolean(); }},
};

constexpr Key<ParsedChild> process_key_table[] = {
    {"user", R"(A name or uid to run as, with ":group" or not.)", "'www:www'", schema::text_or_integer,
     [](const Value& v, ParsedChild& c) { exec(c).user = v.account(); }},
    {"env", "Environment variables.", "{ PORT = '80' }", variables_schema,
     [](const Value& v, ParsedChild& c) { read_variables(v, exec(c)); }},
    {"limits", "Resource limits.", "{ core = 0 }", limits_schema,
     [](const Value& v, ParsedChild& c) { exec(c).limits = read_limits(v); }},
    {"memory_max", "The most memory that all its processes may use together.", "'256MB'",
     schema::text_or_integer,
     [](const Value& v, ParsedChild& c) { exec(c).memory_max = read_memory_max(v); }},
    {"cpu_max", "The most cores that all its processes may use together. It needs a cgroup.", "0.5",
     schema::text_or_number, [](const Value& v, ParsedChild& c) { exec(c).cpu_max = read_cpu_max(v); }},
    {"processes_max", "The most processes and threads that it may have. It needs a cgroup.", "100",
     schema::count_or_infinity,
     [](const Value& v, ParsedChild& c) { exec(c).processes_max = read_processes_max(v); }},
};

constexpr Key<ParsedChild> worker_key_table[] = {
    {"command", "What to run.", "'sleep 60'", schema::command,
     [](const Value& v, ParsedChild& c) { c.child.command = v.command(); }},
    {"success", "The exit codes that are a normal exit. Default: [0].", "[0, 143]", schema::integers,
     [](const Value& v, ParsedChild& c) { c.worker.success = read_exit_codes(v); }},
    {"stop_signal", R"(The signal that asks it to stop. Default: "TERM".)", "'INT'", schema::text_or_integer,
     [](const Value& v, ParsedChild& c) { c.worker.stop_signal = v.signal(); }},
    {"stop_scope", R"(Which of its processes get the stop signal. Default: "main".)", "'family'",
     schema::one_of<spec::StopScope>,
     [](const Value& v, ParsedChild& c) { c.worker.stop_scope = v.choice<spec::StopScope>(); }},
    {"stop_command", "A command to run in place of the stop signal.", "'app stop'", schema::command,
     [](const Value& v, ParsedChild& c) { c.worker.stop_command = v.command(); }},
    {"ready", R"(When it counts as started. Default: the health probe, else "exec".)", "'notify'",
     ready_schema, [](const Value& v, ParsedChild& c) { c.worker.ready = read_ready(v); }},
    {"notify_from", R"(Whose READY=1 counts. Default: "any".)", "'main'", schema::one_of<spec::NotifyFrom>,
     [](const Value& v, ParsedChild& c) { c.worker.notify_from = v.choice<spec::NotifyFrom>(); }},
    {"pid_file", "For a program that daemonizes: the file that names its main process.", "'app.pid'",
     schema::text, [](const Value& v, ParsedChild& c) { exec(c).pid_file = v.path(); }},
    {"before_start", "A command that must succeed before each start.", "'app migrate'", schema::command,
     [](const Value& v, ParsedChild& c) { c.worker.before_start = v.command(); }},
    {"after_exit", "A command to run after each run.", "'app clean'", schema::command,
     [](const Value& v, ParsedChild& c) { c.worker.after_exit = v.command(); }},
    {"start_timeout", R"(How long it has to become ready. Default: "60s".)", "'5m'",
     schema::duration_or_infinity,
     [](const Value& v, ParsedChild& c) {
         c.worker.start_timeout = v.duration_or_infinity();
         if (c.worker.start_timeout == Duration::zero()) v.expected(R"(a duration above 0, or "infinity")");
     }},
    {"start_retries", "Further tries before a start counts as failed. Default: 0.", "2", start_retries_schema,
     [](const Value& v, ParsedChild& c) { c.worker.start_retries = read_start_retries(v); }},
    {"start_at_boot", "With false, it begins as if it had been stopped by hand.", "false", schema::boolean,
     [](const Value& v, ParsedChild& c) { c.worker.start_at_boot = v.boolean(); }},
    {"keep_trying", "A failed start that a command or a reload asked for is tried again until it works.",
     "true", schema::boolean, [](const Value& v, ParsedChild& c) { c.worker.keep_trying = v.boolean(); }},
    {"schedule", R"(When it runs: a cron line, or a table such as { every = "5m" }.)", "'@daily'",
     schedule_schema, [](const Value& v, ParsedChild& c) { c.worker.schedule = read_schedule(v); }},
    {"max_runtime", "A run that takes longer is stopped, and has failed.", "'1h'",
     schema::duration_or_infinity,
     [](const Value& v, ParsedChild& c) {
         c.worker.max_runtime = v.is_word("infinity") ? forever : v.positive_duration();
     }},
    {"recycle", "A normal exit is routine: it alone starts again, outside the restart limit.", "true",
     schema::boolean, [](const Value& v, ParsedChild& c) { c.worker.recycle = v.boolean(); }},
    {"watch", "Files whose change restarts it: patterns, where ** is any folders and ! excludes.",
     "['**/*.py', '!tests']", watch_schema,
     [](const Value& v, ParsedChild& c) { c.worker.watch = read_watch(v); }},
    {"min_uptime", "How long it must stay up after its ready condition, before it counts as ready.", "'2s'",
     schema::duration, [](const Value& v, ParsedChild& c) { c.worker.min_uptime = v.duration(); }},
    {"reload_signal", "The signal that `supctl reload NAME` sends it.", "'HUP'", schema::text_or_integer,
     [](const Value& v, ParsedChild& c) { c.worker.reload_signal = v.signal(); }},
    {"reload_command", "A command that `supctl reload NAME` runs, before any reload_signal.", "'app reload'",
     schema::command, [](const Value& v, ParsedChild& c) { c.worker.reload_command = v.command(); }},
    {"health", "A check that is repeated while it runs.", "{ command = 'app ping' }", health_schema,
     [](const Value& v, ParsedChild& c) { c.worker.health = read_health(v); }},
    {"watchdog", "How often it must send WATCHDOG=1.", "'30s'", schema::duration_or_infinity,
     [](const Value& v, ParsedChild& c) {
         exec(c).watchdog = v.is_word("infinity") ? forever : v.positive_duration();
     }},
    {"env_file", "A dotenv file, or a list of them, read at each start.", "'app.env'", env_files_schema,
     [](const Value& v, ParsedChild& c) { exec(c).env_file = read_env_files(v); }},
    {"port_offset", "A number to add to the PORT that it would get, or else to 5000.", "100", schema::integer,
     [](const Value& v, ParsedChild& c) { exec(c).port_offset = v.count(0, UINT16_MAX); }},
    {"directory", "Its working directory. Default: supd's own.", "'/srv'", schema::text,
     [](const Value& v, ParsedChild& c) { exec(c).directory = v.path(); }},
    {"directories", "Directories to make for its user before each start.", "['data']", directories_schema,
     [](const Value& v, ParsedChild& c) { exec(c).directories = read_directories(v); }},
    {"inherit_env", "Whether it starts from supd's environment. Default: true.", "false", schema::boolean,
     [](const Value& v, ParsedChild& c) { exec(c).inherit_env = v.boolean(); }},
    {"user_env", "Whether user sets HOME, USER and LOGNAME. Default: true.", "false", schema::boolean,
     [](const Value& v, ParsedChild& c) { exec(c).user_env = v.boolean(); }},
    {"stdin", R"("null", or "open" for an input that never ends.)", "'open'", schema::one_of<Stdin>,
     [](const Value& v, ParsedChild& c) { exec(c).stdin_open = v.choice<Stdin>() == Stdin::open; }},
    {"tty", "Its three streams are a terminal of its own, which supctl attach joins.", "true",
     schema::boolean, [](const Value& v, ParsedChild& c) { exec(c).tty = v.boolean(); }},
    {"umask", R"(Octal digits, such as "022".)", "'027'", schema::text,
     [](const Value& v, ParsedChild& c) { exec(c).umask = v.mode(); }},
    {"nice", "Its priority, from -20 to 19.", "5", schema::integer,
     [](const Value& v, ParsedChild& c) { exec(c).nice = static_cast<int>(v.integer(-20, 19)); }},
    {"oom_score_adj", "How readily the OOM killer picks it, from -1000 (never) to 1000 (first).", "500",
     schema::integer,
     [](const Value& v, ParsedChild& c) {
         exec(c).oom_score_adj = static_cast<int>(v.integer(-1000, 1000));
     }},
    {"capabilities", "All the capabilities that it has, as root or as its user.", "['NET_BIND_SERVICE']",
     schema::texts, [](const Value& v, ParsedChild& c) { exec(c).capabilities = read_capabilities(v); }},
    {"no_new_privileges", "No setuid program, such as sudo, can give it more privileges.", "true",
     schema::boolean, [](const Value& v, ParsedChild& c) { exec(c).no_new_privileges = v.boolean(); }},
    {"writable", "The only paths that it can write to, besides its output and directories.", "['/tmp']",
     schema::texts, [](const Value& v, ParsedChild& c) { exec(c).writable = read_writable(v); }},
    {"output", R"(Where its output goes. Default: "capture".)", "'null'", output_schema,
     [](const Value& v, ParsedChild& c) { exec(c).output = read_output(v); }},
    {"stderr", "Where its stderr goes, if not with its stdout.", "'inherit'", output_schema,
     [](const Value& v, ParsedChild& c) { exec(c).error_output = read_output(v); }},
    {"links", "Workers that crash together with it.", "['db']", schema::texts,
     [](const Value& v, ParsedChild& c) { c.worker.links = read_peers(v); }},
    {"trap_exit", "It gets an EXIT message when a linked worker crashes, and runs on.", "true",
     schema::boolean, [](const Value& v, ParsedChild& c) { c.worker.trap_exit = v.boolean(); }},
    {"monitors", "Children whose every exit sends it a DOWN message.", "['db']", schema::texts,
     [](const Value& v, ParsedChild& c) { c.worker.monitors = read_peers(v); }},
    {"on_down", "What else an EXIT or DOWN message does.", "{ signal = 'HUP' }", on_down_schema,
     [](const Value& v, ParsedChild& c) { c.worker.on_down = read_on_down(v); }},
    {"listen", R"(Sockets that supd holds for it: "tcp:host:port", "udp:host:port" or "unix:path".)",
     "['tcp:127.0.0.1:80', 'unix:app.sock']", schema::texts,
     [](const Value& v, ParsedChild& c) { exec(c).listen = read_listen(v); }},
    {"listen_mode",
     R"(The mode of its unix sockets, such as "660".)",
     {"'660'", "listen = ['unix:app.sock']"},
     schema::text,
     [](const Value& v, ParsedChild& c) { exec(c).listen_mode = v.mode(); }},
    {"listen_owner",
     R"(The owner of its unix sockets, with ":group" or not.)",
     {"'www'", "listen = ['unix:app.sock']"},
     schema::text_or_integer,
     [](const Value& v, ParsedChild& c) { exec(c).listen_owner = v.account(); }},
    {"fd_store", "How many descriptors supd keeps for it. Default: 0.", "4", schema::integer,
     [](const Value& v, ParsedChild& c) { exec(c).fd_store = v.count(0, bounds::passed_descriptors); }},
    {"scratch_state", "It gets $SUPD_STATE_DIR, a directory that outlives its crashes.", "true",
     schema::boolean, [](const Value& v, ParsedChild& c) { exec(c).scratch_state = v.boolean(); }},
};

constexpr Key<ParsedChild> supervisor_key_table[] = {
    {"children", "Its children, in start order.", "['db']", schema::texts,
     [](const Value& v, ParsedChild& c) { c.children = read_names(v); }},
    {"strategy", R"(Which siblings restart with a child that crashed. Default: "one_for_one".)",
     "'one_for_all'", schema::one_of<spec::Strategy>,
     [](const Value& v, ParsedChild& c) { c.supervisor.strategy = v.choice<spec::Strategy>(); }},
    {"intensity", "It gives up after more restarts than this within its period. Default: 5.", "10",
     schema::count_or_infinity,
     [](const Value& v, ParsedChild& c) { c.supervisor.intensity = v.count_or_infinity(); }},
    {"period", R"(The time over which restarts are counted. Default: "10s".)", "'1m'", schema::duration,
     [](const Value& v, ParsedChild& c) { c.supervisor.period = v.positive_duration(); }},
    {"backoff", "The waits between repeated restarts, or false for none.", "false", backoff_schema,
     [](const Value& v, ParsedChild& c) { c.supervisor.backoff = read_backoff(v); }},
    {"parallel", R"(With one_for_one: start and stop all children at once. With "start", they stop in turn.)",
     "'start'", parallel_schema,
     [](const Value& v, ParsedChild& c) { c.supervisor.parallel = read_parallel(v); }},
    {"auto_shutdown", R"(Whether it exits with its significant children. Default: "never".)",
     "'all_significant'", schema::one_of<spec::AutoShutdown>,
     [](const Value& v, ParsedChild& c) { c.supervisor.auto_shutdown = v.choice<spec::AutoShutdown>(); }},
    {"instances",
     "For a pool: how many instances start with it. Default: 0.",
     {"3", "strategy = 'simple_one_for_one'\nchildren = ['db']"},
     schema::integer,
     [](const Value& v, ParsedChild& c) { c.supervisor.instances = v.count(0, bounds::children); }},
};

constexpr Key<ParsedChild> file_key_table[] = {
    {"file",
     "A tree file, which a supd process of its own runs as this supervisor.",
     {"'b.toml'", "file = 'a.toml'"},
     schema::text,
     [](const Value& v, ParsedChild& c) { exec(c).tree_file = v.path(); }},
};

constexpr Key<spec::Daemon> daemon_key_table[] = {
    {"env_file", "A dotenv file, or a list of them, for ${env:...}, every worker and COMMAND.", "'app.env'",
     env_files_schema, [](const Value& v, spec::Daemon& d) { d.env_file = read_daemon_env_files(v); }},
    {"state_dir", "Where the scratch_state directories are. Default: the runtime directory.",
     "'/var/lib/app'", schema::text,
     [](const Value& v, spec::Daemon& d) {
         d.state_dir = path_from(v.context().directory, v.text_without_instance("a path"));
     }},
    {"shutdown_timeout", R"(How long the whole tree has to stop. Default: "infinity".)", "'8s'",
     schema::duration_or_infinity,
     [](const Value& v, spec::Daemon& d) { d.shutdown_timeout = v.duration_or_infinity(); }},
    {"log_format", R"(How captured lines are printed. Default: "text".)", "'json'",
     schema::one_of<spec::LogFormat>,
     [](const Value& v, spec::Daemon& d) { d.log_format = v.choice<spec::LogFormat>(); }},
    {"log_overflow", R"(What happens when stdout cannot keep up. Default: "block".)", "'drop'",
     schema::one_of<spec::LogOverflow>,
     [](const Value& v, spec::Daemon& d) { d.log_overflow = v.choice<spec::LogOverflow>(); }},
    {"log_file", "A file that also gets supd's own lines.", "'supd.log'", log_file_schema,
     [](const Value& v, spec::Daemon& d) { d.log_file = read_log_file(v); }},
    {"own_lines", R"(Which stream gets supd's own lines. Default: "stderr".)", "'stdout'",
     schema::one_of<spec::OwnLines>,
     [](const Value& v, spec::Daemon& d) { d.own_lines = v.choice<spec::OwnLines>(); }},
    {"log_level", R"(The least level at which supd's own lines are written. Default: "info".)", "'warning'",
     schema::one_of<spec::LogLevel>,
     [](const Value& v, spec::Daemon& d) { d.log_level = v.choice<spec::LogLevel>(); }},
    {"cgroup", R"(Whether each worker gets a cgroup. Default: "auto".)", "'off'",
     schema::one_of<spec::CgroupUse>,
     [](const Value& v, spec::Daemon& d) { d.cgroup = v.choice<spec::CgroupUse>(); }},
    {"on_failure", "A command that is told of each failure that supd could not mend.", "'./alert'",
     schema::command,
     [](const Value& v, spec::Daemon& d) {
         d.on_failure = v.command();
         if (std::ranges::any_of(d.on_failure.argv, spec::varies_by_instance))
             v.refuse(
                 "on_failure is for the whole tree, so it cannot use ${instance:id}; the child's name is on "
                 "its stdin");
     }},
    {"history_file", "A file that keeps events and last crashes for the next supd.", "'history.jsonl'",
     schema::text,
     [](const Value& v, spec::Daemon& d) {
         d.history_file = path_from(v.context().directory, v.text_without_instance("a path"));
         if (d.history_file.ends_with('/')) v.expected("the path of a file");
     }},
    {"read_group", "A group whose members may look at the tree, and change nothing.", "'adm'",
     schema::text_or_integer,
     [](const Value& v, spec::Daemon& d) {
         constexpr std::string_view what = "the name or number of one group";
         d.read_group = trim(v.text_without_instance(what));
         if (d.read_group.empty() || d.read_group.starts_with('-') ||
             d.read_group.find_first_of(":,") != std::string::npos)
             v.expected(what);
     }},
    {"socket_mode",
     R"(The control socket's mode. Whoever may write to it may start and stop children. Default: "0600".)",
     "'0660'", schema::text, [](const Value& v, spec::Daemon& d) { d.socket_mode = v.mode(); }},
    {"socket_owner", R"(The control socket's owner, as "user" or "user:group".)", "'root'",
     schema::text_or_integer,
     [](const Value& v, spec::Daemon& d) {
         d.socket_owner = v.account();
         if (spec::varies_by_instance(d.socket_owner)) v.expected("one user for the whole tree");
     }},
    {"pid_file", "A file that holds supd's pid while it runs.", "'supd.pid'", schema::text,
     [](const Value& v, spec::Daemon& d) {
         d.pid_file = path_from(v.context().directory, v.text_without_instance("a path"));
         if (d.pid_file.ends_with('/')) v.expected("the path of a file");
     }},
    {"signals", "What supd does when it gets each of these signals.", "{ HUP = 'restart_tree' }",
     signals_schema, [](const Value& v, spec::Daemon& d) { d.signals = read_signals(v); }},
};

}  // namespace

KeyTable child_keys() { return child_key_table; }
KeyTable process_keys() { return process_key_table; }
KeyTable worker_keys() { return worker_key_table; }
KeyTable supervisor_keys() { return supervisor_key_table; }
KeyTable file_keys() { return file_key_table; }
std::span<const Key<spec::Daemon>> daemon_keys() { return daemon_key_table; }

}  // namespace supd::config
