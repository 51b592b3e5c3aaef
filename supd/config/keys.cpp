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
void choose(const Value& value, Words words, Enum& chosen) {
    chosen = static_cast<Enum>(value.choice(words));
}

std::vector<Mention> read_mentions(const Value& value) {
    std::vector<Mention> mentions;
    value.each_item(R"(an array of names, such as ["db", "web"])", [&](const Value& item) {
        if (!item.is(Node::Type::string)) item.expected("names in quotes");
        mentions.push_back({std::string{trim(item.fixed_text("names"))}, item.node().position});
    });
    return mentions;
}

// Sorted, and each once.
std::vector<std::string> read_peers(const Value& value) {
    std::set<std::string> names;
    for (Mention& mention : read_mentions(value)) names.insert(std::move(mention.name));
    return {names.begin(), names.end()};
}

std::vector<int> read_exit_codes(const Value& value) {
    std::set<int> codes;
    value.each_item("an array of exit codes, such as [0, 143]",
                    [&](const Value& code) { codes.insert(static_cast<int>(code.integer(0, 255))); });
    return {codes.begin(), codes.end()};
}

spec::ExecContext& exec(Draft& draft) { return draft.worker.exec_context; }

constexpr Key<Draft> child_key_table[] = {
    {"restart", R"(After which ends it is restarted. Default: "permanent".)", shape::one_of<restart_words>,
     [](const Value& v, Draft& d) {
         choose(v, restart_words, d.child.restart);
         d.has_restart = true;
     }},
    {"shutdown", R"(How long it has to stop. Default: "5s" for a worker, "infinity" for a supervisor.)",
     shutdown_shape, [](const Value& v, Draft& d) { d.child.shutdown = read_shutdown(v); }},
    {"significant", "Its end counts towards its supervisor's auto_shutdown.", shape::boolean,
     [](const Value& v, Draft& d) { d.child.significant = v.boolean(); }},
    {"optional", "Its siblings go on starting if its first start fails.", shape::boolean,
     [](const Value& v, Draft& d) { d.child.optional = v.boolean(); }},
    {"autostart", "With false, it runs only when a command names it.", shape::boolean,
     [](const Value& v, Draft& d) { d.child.autostart = v.boolean(); }},
};

constexpr Key<Draft> process_key_table[] = {
    {"user", R"(A name or uid to run as, with ":group" or not.)", shape::text_or_integer,
     [](const Value& v, Draft& d) { exec(d).user = v.account(); }},
    {"env", "Environment variables.", shape::variables,
     [](const Value& v, Draft& d) { read_variables(v, exec(d).env); }},
    {"limits", "Resource limits.", limits_shape,
     [](const Value& v, Draft& d) { exec(d).limits = read_limits(v); }},
};

constexpr Key<Draft> worker_key_table[] = {
    {"command", "What to run.", shape::command,
     [](const Value& v, Draft& d) { d.child.command = v.command(); }},
    {"success", "The exit codes that are a normal end. Default: [0].", shape::integers,
     [](const Value& v, Draft& d) { d.worker.success = read_exit_codes(v); }},
    {"stop_signal", R"(The signal that asks it to stop. Default: "TERM".)", shape::text_or_integer,
     [](const Value& v, Draft& d) { d.worker.stop_signal = v.signal(); }},
    {"stop_command", "A command to run in place of the stop signal.", shape::command,
     [](const Value& v, Draft& d) { d.worker.stop_command = v.command(); }},
    {"ready", R"(When it counts as started. Default: the health probe, else "exec".)", ready_shape,
     [](const Value& v, Draft& d) {
         d.worker.ready = read_ready(v);
         d.has_ready = true;
     }},
    {"start_timeout", R"(How long it has to become ready. Default: "60s".)", shape::duration_or_infinity,
     [](const Value& v, Draft& d) {
         d.worker.start_timeout = v.duration_or_infinity();
         d.has_start_timeout = true;
         if (d.worker.start_timeout == Duration::zero()) v.expected(R"(a duration above 0, or "infinity")");
     }},
    {"start_retries", "Further tries before a start counts as failed. Default: 0.", shape::count_or_infinity,
     [](const Value& v, Draft& d) { d.worker.start_retries = v.count_or_infinity(); }},
    {"health", "A check that is repeated while it runs.", health_shape,
     [](const Value& v, Draft& d) { d.worker.health = read_health(v); }},
    {"watchdog", "How often it must send WATCHDOG=1.", shape::duration_or_infinity,
     [](const Value& v, Draft& d) {
         exec(d).watchdog = v.is_word("infinity") ? forever : v.positive_duration();
     }},
    {"env_file", "A dotenv file, read at each start.", shape::text,
     [](const Value& v, Draft& d) { exec(d).env_file = v.path(); }},
    {"directory", "Its working directory. Default: supd's own.", shape::text,
     [](const Value& v, Draft& d) { exec(d).directory = v.path(); }},
    {"inherit_env", "Whether it starts from supd's environment. Default: true.", shape::boolean,
     [](const Value& v, Draft& d) { exec(d).inherit_env = v.boolean(); }},
    {"stdin", R"("null", or "open" for an input that never ends.)", shape::one_of<stdin_words>,
     [](const Value& v, Draft& d) { choose(v, stdin_words, exec(d).stdin_open); }},
    {"umask", R"(Octal digits, such as "022".)", shape::text,
     [](const Value& v, Draft& d) { exec(d).umask = v.mode(); }},
    {"nice", "Its priority, from -20 to 19.", shape::integer,
     [](const Value& v, Draft& d) { exec(d).nice = static_cast<int>(v.integer(-20, 19)); }},
    {"output", R"(Where its output goes. Default: "capture".)", output_shape,
     [](const Value& v, Draft& d) { exec(d).output = read_output(v); }},
    {"stderr", "Where its stderr goes, if not with its stdout.", output_shape,
     [](const Value& v, Draft& d) { exec(d).error_output = read_output(v); }},
    {"links", "Workers that crash together with it.", shape::texts,
     [](const Value& v, Draft& d) { d.worker.links = read_peers(v); }},
    {"trap_exit", "It gets an EXIT message when a linked worker crashes, and runs on.", shape::boolean,
     [](const Value& v, Draft& d) { d.worker.trap_exit = v.boolean(); }},
    {"monitors", "Children whose every end sends it a DOWN message.", shape::texts,
     [](const Value& v, Draft& d) { d.worker.monitors = read_peers(v); }},
    {"on_down", "What else an EXIT or DOWN message does.", on_down_shape,
     [](const Value& v, Draft& d) { d.worker.on_down = read_on_down(v); }},
    {"listen", R"(Sockets that supd holds for it: "tcp:host:port", "udp:host:port" or "unix:path".)",
     shape::texts, [](const Value& v, Draft& d) { exec(d).listen = read_listen(v); }},
    {"listen_mode", R"(The mode of its unix sockets, such as "660".)", shape::text,
     [](const Value& v, Draft& d) { exec(d).listen_mode = v.mode(); }},
    {"listen_owner", R"(The owner of its unix sockets, with ":group" or not.)", shape::text_or_integer,
     [](const Value& v, Draft& d) { exec(d).listen_owner = v.account(); }},
    {"fd_store", "How many descriptors supd keeps for it. Default: 0.", shape::integer,
     [](const Value& v, Draft& d) { exec(d).fd_store = v.count(0, bounds::passed_descriptors); }},
    {"scratch_state", "It gets $SUPD_STATE_DIR, a folder that outlives its crashes.", shape::boolean,
     [](const Value& v, Draft& d) { exec(d).scratch_state = v.boolean(); }},
};

constexpr Key<Draft> supervisor_key_table[] = {
    {"children", "Its children, in start order.", shape::texts,
     [](const Value& v, Draft& d) { d.children = read_mentions(v); }},
    {"strategy", R"(Who restarts with a child that crashed. Default: "one_for_one".)",
     shape::one_of<strategy_words>,
     [](const Value& v, Draft& d) {
         choose(v, strategy_words, d.supervisor.strategy);
         d.has_strategy = true;
     }},
    {"intensity", "It gives up after more restarts than this within its period. Default: 5.",
     shape::count_or_infinity,
     [](const Value& v, Draft& d) { d.supervisor.intensity = v.count_or_infinity(); }},
    {"period", R"(The time over which restarts are counted. Default: "10s".)", shape::duration,
     [](const Value& v, Draft& d) { d.supervisor.period = v.positive_duration(); }},
    {"backoff", "The waits between repeated restarts, or false for none.", backoff_shape,
     [](const Value& v, Draft& d) { d.supervisor.backoff = read_backoff(v); }},
    {"parallel", "With one_for_one: start and stop all children at once.", shape::boolean,
     [](const Value& v, Draft& d) { d.supervisor.parallel = v.boolean(); }},
    {"auto_shutdown", R"(Whether it ends with its significant children. Default: "never".)",
     shape::one_of<auto_shutdown_words>,
     [](const Value& v, Draft& d) { choose(v, auto_shutdown_words, d.supervisor.auto_shutdown); }},
    {"instances", "For a pool: how many instances start with it. Default: 0.", shape::integer,
     [](const Value& v, Draft& d) { d.supervisor.instances = v.count(0, bounds::children); }},
};

constexpr Key<Draft> file_key_table[] = {
    {"file", "A tree file, which a supd process of its own runs as this supervisor.", shape::text,
     [](const Value& v, Draft& d) { exec(d).tree_file = v.path(); }},
};

constexpr Key<spec::Daemon> daemon_key_table[] = {
    {"state_dir", "Where the scratch_state folders are. Default: the runtime folder.", shape::text,
     [](const Value& v, spec::Daemon& d) {
         d.state_dir = path_from(v.context().directory, v.fixed_text("a path"));
     }},
    {"shutdown_timeout", R"(How long the whole tree has to stop. Default: "infinity".)",
     shape::duration_or_infinity,
     [](const Value& v, spec::Daemon& d) { d.shutdown_timeout = v.duration_or_infinity(); }},
    {"log_format", R"(How captured lines are printed. Default: "text".)", shape::one_of<log_format_words>,
     [](const Value& v, spec::Daemon& d) { choose(v, log_format_words, d.log_format); }},
    {"log_overflow", R"(What happens when stdout cannot keep up. Default: "block".)",
     shape::one_of<log_overflow_words>,
     [](const Value& v, spec::Daemon& d) { choose(v, log_overflow_words, d.log_overflow); }},
    {"cgroup", R"(Whether each worker gets a cgroup. Default: "auto".)", shape::one_of<cgroup_words>,
     [](const Value& v, spec::Daemon& d) { choose(v, cgroup_words, d.cgroup); }},
};

}  // namespace

DraftKeys child_keys() { return child_key_table; }
DraftKeys process_keys() { return process_key_table; }
DraftKeys worker_keys() { return worker_key_table; }
DraftKeys supervisor_keys() { return supervisor_key_table; }
DraftKeys file_keys() { return file_key_table; }
std::span<const Key<spec::Daemon>> daemon_keys() { return daemon_key_table; }

}  // namespace supd::config
