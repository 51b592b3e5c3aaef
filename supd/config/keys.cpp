#include "keys.hpp"

#include <array>
#include <set>

#include "compound_values.hpp"
#include "supd/base/bounds.hpp"

namespace supd::config {
namespace {

// Each is in the order of its enum.
constexpr std::array<std::string_view, 3> restart_words{"permanent", "transient", "temporary"};
constexpr std::array<std::string_view, 4> strategy_words{"one_for_one", "one_for_all", "rest_for_one",
                                                         "simple_one_for_one"};
constexpr std::array<std::string_view, 3> auto_shutdown_words{"never", "any_significant", "all_significant"};
constexpr std::array<std::string_view, 3> log_format_words{"text", "json", "raw"};
constexpr std::array<std::string_view, 2> log_overflow_words{"block", "drop"};
constexpr std::array<std::string_view, 3> cgroup_words{"auto", "off", "required"};
constexpr std::array<std::string_view, 2> stdin_words{"null", "open"};

template <typename Enum>
void choose(const Value& value, Keywords words, Enum& chosen) {
    chosen = static_cast<Enum>(value.choice(words));
}

std::vector<NameAtPosition> read_names(const Value& value) {
    std::vector<NameAtPosition> names_read;
    value.each_item(R"(an array of names, such as ["db", "web"])", [&](const Value& item) {
        if (!item.is(TomlNode::Type::string)) item.expected("names in quotes");
        names_read.push_back({std::string{trim(item.text_without_instance("names"))}, item.node().position});
    });
    return names_read;
}

// Sorted, and each once.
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

spec::ExecContext& exec(ParsedChild& parsed) { return parsed.worker.exec_context; }

constexpr Key<ParsedChild> child_key_table[] = {
    {"restart", R"(After which ends it is restarted. Default: "permanent".)", schema::one_of<restart_words>,
     [](const Value& v, ParsedChild& d) {
         choose(v, restart_words, d.child.restart);
         d.has_restart = true;
     }},
    {"shutdown", R"(How long it has to stop. Default: "5s" for a worker, "infinity" for a supervisor.)",
     shutdown_schema, [](const Value& v, ParsedChild& d) { d.child.shutdown = read_shutdown(v); }},
    {"significant", "Its end counts towards its supervisor's auto_shutdown.", schema::boolean,
     [](const Value& v, ParsedChild& d) { d.child.significant = v.boolean(); }},
    {"optional", "Its siblings go on starting if its first start fails.", schema::boolean,
     [](const Value& v, ParsedChild& d) { d.child.optional = v.boolean(); }},
    {"autostart", "With false, it runs only when a command names it.", schema::boolean,
     [](const Value& v, ParsedChild& d) { d.child.autostart = v.boolean(); }},
};

constexpr Key<ParsedChild> process_key_table[] = {
    {"user", R"(A name or uid to run as, with ":group" or not.)", schema::text_or_integer,
     [](const Value& v, ParsedChild& d) { exec(d).user = v.account(); }},
    {"env", "Environment variables.", schema::variables,
     [](const Value& v, ParsedChild& d) { read_variables(v, exec(d).env); }},
    {"limits", "Resource limits.", limits_schema,
     [](const Value& v, ParsedChild& d) { exec(d).limits = read_limits(v); }},
};

constexpr Key<ParsedChild> worker_key_table[] = {
    {"command", "What to run.", schema::command,
     [](const Value& v, ParsedChild& d) { d.child.command = v.command(); }},
    {"success", "The exit codes that are a normal end. Default: [0].", schema::integers,
     [](const Value& v, ParsedChild& d) { d.worker.success = read_exit_codes(v); }},
    {"stop_signal", R"(The signal that asks it to stop. Default: "TERM".)", schema::text_or_integer,
     [](const Value& v, ParsedChild& d) { d.worker.stop_signal = v.signal(); }},
    {"stop_command", "A command to run in place of the stop signal.", schema::command,
     [](const Value& v, ParsedChild& d) { d.worker.stop_command = v.command(); }},
    {"ready", R"(When it counts as started. Default: the health probe, else "exec".)", ready_schema,
     [](const Value& v, ParsedChild& d) {
         d.worker.ready = read_ready(v);
         d.has_ready = true;
     }},
    {"start_timeout", R"(How long it has to become ready. Default: "60s".)", schema::duration_or_infinity,
     [](const Value& v, ParsedChild& d) {
         d.worker.start_timeout = v.duration_or_infinity();
         d.has_start_timeout = true;
         if (d.worker.start_timeout == Duration::zero()) v.expected(R"(a duration above 0, or "infinity")");
     }},
    {"start_retries", "Further tries before a start counts as failed. Default: 0.", schema::count_or_infinity,
     [](const Value& v, ParsedChild& d) { d.worker.start_retries = v.count_or_infinity(); }},
    {"health", "A check that is repeated while it runs.", health_schema,
     [](const Value& v, ParsedChild& d) { d.worker.health = read_health(v); }},
    {"watchdog", "How often it must send WATCHDOG=1.", schema::duration_or_infinity,
     [](const Value& v, ParsedChild& d) {
         exec(d).watchdog = v.is_word("infinity") ? forever : v.positive_duration();
     }},
    {"env_file", "A dotenv file, read at each start.", schema::text,
     [](const Value& v, ParsedChild& d) { exec(d).env_file = v.path(); }},
    {"directory", "Its working directory. Default: supd's own.", schema::text,
     [](const Value& v, ParsedChild& d) { exec(d).directory = v.path(); }},
    {"inherit_env", "Whether it starts from supd's environment. Default: true.", schema::boolean,
     [](const Value& v, ParsedChild& d) { exec(d).inherit_env = v.boolean(); }},
    {"stdin", R"("null", or "open" for an input that never ends.)", schema::one_of<stdin_words>,
     [](const Value& v, ParsedChild& d) { choose(v, stdin_words, exec(d).stdin_open); }},
    {"umask", R"(Octal digits, such as "022".)", schema::text,
     [](const Value& v, ParsedChild& d) { exec(d).umask = v.mode(); }},
    {"nice", "Its priority, from -20 to 19.", schema::integer,
     [](const Value& v, ParsedChild& d) { exec(d).nice = static_cast<int>(v.integer(-20, 19)); }},
    {"output", R"(Where its output goes. Default: "capture".)", output_schema,
     [](const Value& v, ParsedChild& d) { exec(d).output = read_output(v); }},
    {"stderr", "Where its stderr goes, if not with its stdout.", output_schema,
     [](const Value& v, ParsedChild& d) { exec(d).error_output = read_output(v); }},
    {"links", "Workers that crash together with it.", schema::texts,
     [](const Value& v, ParsedChild& d) { d.worker.links = read_peers(v); }},
    {"trap_exit", "It gets an EXIT message when a linked worker crashes, and runs on.", schema::boolean,
     [](const Value& v, ParsedChild& d) { d.worker.trap_exit = v.boolean(); }},
    {"monitors", "Children whose every end sends it a DOWN message.", schema::texts,
     [](const Value& v, ParsedChild& d) { d.worker.monitors = read_peers(v); }},
    {"on_down", "What else an EXIT or DOWN message does.", on_down_schema,
     [](const Value& v, ParsedChild& d) { d.worker.on_down = read_on_down(v); }},
    {"listen", R"(Sockets that supd holds for it: "tcp:host:port", "udp:host:port" or "unix:path".)",
     schema::texts, [](const Value& v, ParsedChild& d) { exec(d).listen = read_listen(v); }},
    {"listen_mode", R"(The mode of its unix sockets, such as "660".)", schema::text,
     [](const Value& v, ParsedChild& d) { exec(d).listen_mode = v.mode(); }},
    {"listen_owner", R"(The owner of its unix sockets, with ":group" or not.)", schema::text_or_integer,
     [](const Value& v, ParsedChild& d) { exec(d).listen_owner = v.account(); }},
    {"fd_store", "How many descriptors supd keeps for it. Default: 0.", schema::integer,
     [](const Value& v, ParsedChild& d) { exec(d).fd_store = v.count(0, bounds::passed_descriptors); }},
    {"scratch_state", "It gets $SUPD_STATE_DIR, a folder that outlives its crashes.", schema::boolean,
     [](const Value& v, ParsedChild& d) { exec(d).scratch_state = v.boolean(); }},
};

constexpr Key<ParsedChild> supervisor_key_table[] = {
    {"children", "Its children, in start order.", schema::texts,
     [](const Value& v, ParsedChild& d) { d.children = read_names(v); }},
    {"strategy", R"(Who restarts with a child that crashed. Default: "one_for_one".)",
     schema::one_of<strategy_words>,
     [](const Value& v, ParsedChild& d) {
         choose(v, strategy_words, d.supervisor.strategy);
         d.has_strategy = true;
     }},
    {"intensity", "It gives up after more restarts than this within its period. Default: 5.",
     schema::count_or_infinity,
     [](const Value& v, ParsedChild& d) { d.supervisor.intensity = v.count_or_infinity(); }},
    {"period", R"(The time over which restarts are counted. Default: "10s".)", schema::duration,
     [](const Value& v, ParsedChild& d) { d.supervisor.period = v.positive_duration(); }},
    {"backoff", "The waits between repeated restarts, or false for none.", backoff_schema,
     [](const Value& v, ParsedChild& d) { d.supervisor.backoff = read_backoff(v); }},
    {"parallel", "With one_for_one: start and stop all children at once.", schema::boolean,
     [](const Value& v, ParsedChild& d) { d.supervisor.parallel = v.boolean(); }},
    {"auto_shutdown", R"(Whether it ends with its significant children. Default: "never".)",
     schema::one_of<auto_shutdown_words>,
     [](const Value& v, ParsedChild& d) { choose(v, auto_shutdown_words, d.supervisor.auto_shutdown); }},
    {"instances", "For a pool: how many instances start with it. Default: 0.", schema::integer,
     [](const Value& v, ParsedChild& d) { d.supervisor.instances = v.count(0, bounds::children); }},
};

constexpr Key<ParsedChild> file_key_table[] = {
    {"file", "A tree file, which a supd process of its own runs as this supervisor.", schema::text,
     [](const Value& v, ParsedChild& d) { exec(d).tree_file = v.path(); }},
};

constexpr Key<spec::Daemon> daemon_key_table[] = {
    {"state_dir", "Where the scratch_state folders are. Default: the runtime folder.", schema::text,
     [](const Value& v, spec::Daemon& d) {
         d.state_dir = path_from(v.context().directory, v.text_without_instance("a path"));
     }},
    {"shutdown_timeout", R"(How long the whole tree has to stop. Default: "infinity".)",
     schema::duration_or_infinity,
     [](const Value& v, spec::Daemon& d) { d.shutdown_timeout = v.duration_or_infinity(); }},
    {"log_format", R"(How captured lines are printed. Default: "text".)", schema::one_of<log_format_words>,
     [](const Value& v, spec::Daemon& d) { choose(v, log_format_words, d.log_format); }},
    {"log_overflow", R"(What happens when stdout cannot keep up. Default: "block".)",
     schema::one_of<log_overflow_words>,
     [](const Value& v, spec::Daemon& d) { choose(v, log_overflow_words, d.log_overflow); }},
    {"cgroup", R"(Whether each worker gets a cgroup. Default: "auto".)", schema::one_of<cgroup_words>,
     [](const Value& v, spec::Daemon& d) { choose(v, cgroup_words, d.cgroup); }},
};

}  // namespace

KeyTable child_keys() { return child_key_table; }
KeyTable process_keys() { return process_key_table; }
KeyTable worker_keys() { return worker_key_table; }
KeyTable supervisor_keys() { return supervisor_key_table; }
KeyTable file_keys() { return file_key_table; }
std::span<const Key<spec::Daemon>> daemon_keys() { return daemon_key_table; }

}  // namespace supd::config
