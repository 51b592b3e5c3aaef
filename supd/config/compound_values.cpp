#include "compound_values.hpp"

#include <arpa/inet.h>
#include <sys/resource.h>

#include <array>

#include "dev_defaults.hpp"
#include "key.hpp"
#include "supd/base/bounds.hpp"
#include "supd/spec/address.hpp"

namespace supd::config {
namespace {

// A variable in the host or the port is no secret, but one after them is often a token.
void warn_of_secret_in_url(const Value& url) {
    const std::string text = url.scalar_with_references();
    const size_t path = text.find_first_of("/?", std::string_view{"http://"}.size());
    if (path == std::string::npos || !spec::has_env_reference(std::string_view{text}.substr(path))) return;
    url.context().diagnostics.warning(url.node().position,
                                      "supd shows a probe's URL in its messages, with the value from the "
                                      "env_file; if that is a secret, use a command probe");
}

using spec::Probe;
using spec::Ready;

// An instance's ID is not known yet, so "1" stands in for it while an address is checked.
std::string for_any_instance(std::string_view text) { return spec::for_instance(text, "1"); }

template <NamedEnum Enum>
constexpr Keywords names_before(Enum end) {
    return Keywords{enum_names<Enum>}.first(static_cast<size_t>(end));
}

constexpr Key<Probe> probe_keys[] = {
    {"tcp", R"(A connection to "host:port" succeeds.)", "'127.0.0.1:80'", schema::text,
     [](const Value& v, Probe& probe) {
         probe = {Probe::Kind::tcp, std::string{trim(v.text(R"(an address such as "127.0.0.1:8080")"))}};
         v.unwrap(spec::parse_host_port(for_any_instance(probe.target)));
     }},
    {"unix", "A connection to the socket at this path succeeds.", "'app.sock'", schema::text,
     [](const Value& v, Probe& probe) {
         const std::string name = v.text("a path");
         const bool is_abstract = name.starts_with('@');
         probe = {Probe::Kind::unix_socket, is_abstract ? name : path_from(v.context().directory, name)};
     }},
    {"http", "A GET of this URL is answered with 200 to 399.", "'http://127.0.0.1/up'", schema::text,
     [](const Value& v, Probe& probe) {
         probe = {Probe::Kind::http, std::string{trim(v.text("a URL"))}};
         warn_of_secret_in_url(v);
         v.unwrap(spec::parse_http_url(for_any_instance(probe.target)));
     }},
    {"command", "This command exits with 0.", "'app ping'", schema::command,
     [](const Value& v, Probe& probe) {
         probe = {Probe::Kind::command, "", v.command()};
     }},
};

constexpr Keywords ready_keywords = names_before(Ready::Kind::fd);

constexpr Key<Ready> ready_keys[] = {
    {"fd",
     "The worker writes a newline to this descriptor.",
     {"4", "fd = 3"},
     schema::integer,
     [](const Value& v, Ready& ready) {
         ready = {Ready::Kind::fd, static_cast<int>(v.integer(3, 2 * bounds::passed_descriptors))};
     }},
    {"log",
     "A line of the worker's output holds this text.",
     {"'listening'", "log = 'up'"},
     schema::text,
     [](const Value& v, Ready& ready) {
         ready = {.kind = Ready::Kind::log, .log_text = v.text("the text to wait for")};
         if (ready.log_text.find('\n') != std::string::npos) v.expected("a part of one line");
     }},
};

constexpr Key<spec::Health> health_keys[] = {
    {"interval",
     R"(The time between checks. Default: "10s".)",
     {"'1m'", "command = 'app ping'"},
     schema::duration,
     [](const Value& v, spec::Health& health) { health.interval = v.positive_duration(); }},
    {"timeout",
     R"(How long one check may take. Default: "3s".)",
     {"'1s'", "command = 'app ping'"},
     schema::duration,
     [](const Value& v, spec::Health& health) { health.timeout = v.positive_duration(); }},
    {"failures",
     "How many failed checks in a row count as a crash. Default: 3.",
     {"5", "command = 'app ping'"},
     schema::integer,
     [](const Value& v, spec::Health& health) { health.failures = v.count(1, INT32_MAX); }},
};

constexpr Keywords output_keywords = names_before(spec::Output::Kind::file);

constexpr Key<spec::Output> output_keys[] = {
    {"file",
     "The file to append to.",
     {"'other.log'", "file = 'app.log'"},
     schema::text,
     [](const Value& v, spec::Output& to) { to.path = v.path(); }},
    {"max_size",
     R"(The size at which the file is rotated, or "infinity". Default: "10MB".)",
     {"'1MB'", "file = 'app.log'"},
     schema::text_or_integer,
     [](const Value& v, spec::Output& to) {
         const bool never_rotates = v.is_word("infinity");
         to.max_size = never_rotates ? 0 : v.size();
         if (to.max_size == 0 && !never_rotates)
             v.expected(R"(a size above 0, such as "10MB", or "infinity")");
     }},
    {"keep",
     "How many old files are kept. Default: 5.",
     {"2", "file = 'app.log'"},
     schema::integer,
     [](const Value& v, spec::Output& to) { to.keep = v.count(0, 1000); }},
    {"create_mode",
     R"(The mode of the file if supd creates it, less supd's umask. Default: "640".)",
     {"'666'", "file = 'app.log'"},
     schema::text,
     [](const Value& v, spec::Output& to) { to.create_mode = v.mode(); }},
    {"mode",
     R"(The file's mode, such as "644".)",
     {"'644'", "file = 'app.log'"},
     schema::text,
     [](const Value& v, spec::Output& to) { to.mode = v.mode(); }},
    {"owner",
     R"(The file's owner, with ":group" or not.)",
     {"'www:adm'", "file = 'app.log'"},
     schema::text_or_integer,
     [](const Value& v, spec::Output& to) { to.owner = v.account(); }},
    {"owner_only",
     "The file must be supd's user's own, and is created with mode 600.",
     {"true", "file = 'app.log'"},
     schema::boolean,
     [](const Value& v, spec::Output& to) { to.owner_only = v.boolean(); }},
    {"clear_at_boot",
     "When the worker joins the tree, supd empties the file and deletes the rotated ones.",
     {"true", "file = 'app.log'"},
     schema::boolean,
     [](const Value& v, spec::Output& to) { to.clear_at_boot = v.boolean(); }},
    {"verbatim",
     "The file gets the worker's bytes as they come, with nothing added.",
     {"true", "file = 'app.log'"},
     schema::boolean,
     [](const Value& v, spec::Output& to) { to.verbatim = v.boolean(); }},
    {"echo",
     "The lines also go to supd's stdout.",
     {"true", "file = 'app.log'"},
     schema::boolean,
     [](const Value& v, spec::Output& to) { to.echo = v.boolean(); }},
};

// Those up to `create_mode`.
constexpr std::span<const Key<spec::Output>> log_file_keys = std::span{output_keys}.first(4);

spec::Output read_file_table(const Value& value, std::span<const Key<spec::Output>> keys) {
    spec::Output output{spec::Output::Kind::file};
    if (read_table(value, keys, output) && output.path.empty())
        value.refuse(fmt::format(R"({} has no file; add file = "path")", value.name()));
    return output;
}

constexpr Key<spec::OnDown> on_down_keys[] = {
    {"signal", "Send the worker this signal.", "'HUP'", schema::text_or_integer,
     [](const Value& v, spec::OnDown& action) { action.signal = v.signal(); }},
    {"command", "Run this command.", "'app reconnect'", schema::command,
     [](const Value& v, spec::OnDown& action) { action.command = v.command(); }},
};

constexpr Key<spec::Backoff> backoff_keys[] = {
    {"min", R"(The first wait. Default: "100ms".)", "'1s'", schema::duration,
     [](const Value& v, spec::Backoff& backoff) { backoff.min = v.duration(); }},
    {"max", R"(The longest wait. Default: "30s".)", "'1m'", schema::duration,
     [](const Value& v, spec::Backoff& backoff) { backoff.max = v.duration(); }},
};

constexpr std::array<std::string_view, 2> shutdown_keywords{"brutal_kill", "infinity"};

uint64_t read_amount(const Value& value) {
    return value.is_word("infinity") || value.is_word("unlimited") ? RLIM_INFINITY : value.size();
}

constexpr Key<spec::Limit> soft_and_hard_keys[] = {
    {"soft",
     "The limit in force.",
     {"2", "soft = 1\nhard = 8"},
     schema::text_or_integer,
     [](const Value& v, spec::Limit& limit) { limit.soft = read_amount(v); }},
    {"hard",
     "How far the worker may raise it.",
     {"9", "soft = 1\nhard = 8"},
     schema::text_or_integer,
     [](const Value& v, spec::Limit& limit) { limit.hard = read_amount(v); }},
};

schema::Type limit_schema() {
    return schema::either(schema::text_or_integer(), table_schema(soft_and_hard_keys));
}

void add_limit(const Value& value, int resource, std::vector<spec::Limit>& limits) {
    spec::Limit limit{std::string{value.name()}, resource};
    if (!value.is(TomlNode::Type::table)) {
        limit.soft = limit.hard = read_amount(value);
    } else if (read_table(value, soft_and_hard_keys, limit) &&
               (value.node().children.size() < 2 || limit.soft > limit.hard)) {
        value.refuse(fmt::format("{} needs both soft and hard, with soft no higher than hard", value.name()));
    }
    // Sorted, so that another order in the file is no change.
    const auto later = [&](const spec::Limit& other) { return other.resource > resource; };
    limits.insert(std::find_if(limits.begin(), limits.end(), later), std::move(limit));
}

template <int resource>
constexpr Key<std::vector<spec::Limit>> limit_key(std::string_view name, std::string_view help) {
    return {name, help, "10", limit_schema,
            [](const Value& v, std::vector<spec::Limit>& all) { add_limit(v, resource, all); }};
}

// RLIMIT_LOCKS is left out: Linux ignores it, and supd marks a worker's family with it.
constexpr Key<std::vector<spec::Limit>> limit_keys[] = {
    limit_key<RLIMIT_AS>("as", "Address space, in bytes."),
    limit_key<RLIMIT_CORE>("core", "The size of a core dump."),
    limit_key<RLIMIT_CPU>("cpu", "CPU time, in seconds."),
    limit_key<RLIMIT_DATA>("data", "The size of the heap."),
    limit_key<RLIMIT_FSIZE>("fsize", "The size of a file."),
    limit_key<RLIMIT_MEMLOCK>("memlock", "Locked memory, in bytes."),
    limit_key<RLIMIT_MSGQUEUE>("msgqueue", "Bytes in message queues."),
    limit_key<RLIMIT_NICE>("nice", "20 minus the lowest nice value."),
    limit_key<RLIMIT_NOFILE>("nofile", "Open files."),
    limit_key<RLIMIT_NPROC>("nproc", "The user's processes."),
    limit_key<RLIMIT_RSS>("rss", "Linux ignores it; use memory_max."),
    limit_key<RLIMIT_RTPRIO>("rtprio", "Real-time priority."),
    limit_key<RLIMIT_RTTIME>("rttime", "Real-time CPU time, in microseconds."),
    limit_key<RLIMIT_SIGPENDING>("sigpending", "Queued signals."),
    limit_key<RLIMIT_STACK>("stack", "The size of the stack."),
};

void require_one_of(const Value& table, const std::vector<std::string>& names) {
    const auto is_set = [&](const std::string& name) { return table.node().find(name) != nullptr; };
    if (std::count_if(names.begin(), names.end(), is_set) == 1) return;
    table.refuse(
        fmt::format("{} needs exactly one of the keys {}", table.name(), list_in_words(names, "or")));
}

// Reads a table that has a probe's keys besides its own. Returns whether there was no error.
template <typename Keys, typename Target>
bool read_with_probe(const Value& table, const Keys& keys, Target& target) {
    return table.try_read([&] {
        table.each_member([&](const Value& member) {
            if (read_key(probe_keys, member, target.probe) || read_key(keys, member, target)) return;
            refuse_unknown_key(member, table.name(), names_of(probe_keys, keys));
        });
    });
}

bool can_listen_on(const std::string& host) {
    in6_addr address{};
    return host.empty() || host == "*" || host == "localhost" ||
           ::inet_pton(AF_INET, host.c_str(), &address) == 1 ||
           ::inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

spec::Listen read_socket(const Value& value) {
    constexpr std::string_view what = R"("tcp:host:port", "udp:host:port" or "unix:path")";
    const std::string text{trim(value.text(what))};
    const size_t colon = text.find(':');
    if (colon == std::string::npos || colon + 1 == text.size()) value.expected(what);
    const std::string scheme = keyword_form(text.substr(0, colon));
    const std::string address = text.substr(colon + 1);
    if (scheme == "unix")
        return {spec::Listen::Kind::unix_socket, path_from(value.context().directory, address)};
    if (scheme != "tcp" && scheme != "udp") value.expected(what);
    if (!can_listen_on(value.unwrap(spec::parse_host_port(for_any_instance(address))).host)) {
        value.expected(R"(an IP address, "localhost" or "*" as its host)");
    }
    return {scheme == "tcp" ? spec::Listen::Kind::tcp : spec::Listen::Kind::udp, address};
}

}  // namespace

spec::Ready read_ready(const Value& value) {
    if (!value.is(TomlNode::Type::table)) {
        return {static_cast<Ready::Kind>(
            value.choice(ready_keywords, R"(a table such as { tcp = "127.0.0.1:80" })"))};
    }
    Ready ready{Ready::Kind::probe};
    if (read_with_probe(value, ready_keys, ready)) require_one_of(value, names_of(probe_keys, ready_keys));
    return ready;
}

schema::Type ready_schema() {
    return schema::either(schema::keywords(ready_keywords), table_schema(probe_keys, ready_keys));
}

spec::Health read_health(const Value& value) {
    spec::Health health;
    if (read_with_probe(value, health_keys, health)) require_one_of(value, names_of(probe_keys));
    return health;
}

schema::Type health_schema() { return table_schema(probe_keys, health_keys); }

spec::Output read_output(const Value& value) {
    if (!value.is(TomlNode::Type::table)) {
        return {static_cast<spec::Output::Kind>(value.choice(output_keywords, R"({ file = "path" })"))};
    }
    spec::Output output = read_file_table(value, output_keys);
    if (output.owner_only && (output.has_permissions() || output.create_mode))
        value.refuse(
            "owner_only decides the file's owner and mode; remove it, or mode, create_mode and owner");
    if (output.mode && output.create_mode)
        value.refuse("mode also holds for a new file, so create_mode has no effect; remove one");
    if (output.clear_at_boot && spec::varies_by_instance(output.path))
        value.refuse(
            "clear_at_boot cannot tell which files a path with ${instance:id} stands for; remove one");
    return output;
}

spec::Output read_log_file(const Value& value) {
    spec::Output file = value.is(TomlNode::Type::table)
                            ? read_file_table(value, log_file_keys)
                            : spec::Output{spec::Output::Kind::file, value.path()};
    if (spec::varies_by_instance(file.path))
        value.refuse("log_file is for the whole tree, so it cannot use ${instance:id}; remove that");
    if (file.path.ends_with('/')) value.expected("the path of a file");
    return file;
}

schema::Type log_file_schema() { return schema::either(schema::text(), table_schema(log_file_keys)); }

schema::Type output_schema() {
    return schema::either(schema::keywords(output_keywords), table_schema(output_keys));
}

spec::OnDown read_on_down(const Value& value) {
    spec::OnDown action;
    if (read_table(value, on_down_keys, action)) require_one_of(value, names_of(on_down_keys));
    return action;
}

schema::Type on_down_schema() { return table_schema(on_down_keys); }

spec::Backoff read_backoff(const Value& value) {
    if (value.as_boolean() == false) return {Duration::zero(), Duration::zero()};
    if (!value.is(TomlNode::Type::table))
        value.expected(R"(false, or a table such as { min = "100ms", max = "30s" })");
    spec::Backoff backoff = value.context().dev ? dev_supervisor().backoff : spec::Backoff{};
    if (!read_table(value, backoff_keys, backoff)) return {};
    if (!value.node().find("max")) backoff.max = std::max(backoff.min, backoff.max);
    if (!value.node().find("min")) backoff.min = std::min(backoff.min, backoff.max);
    if (backoff.min > backoff.max) value.refuse("backoff has a min that is longer than its max; swap them");
    return backoff;
}

schema::Type backoff_schema() { return schema::either(schema::only_false(), table_schema(backoff_keys)); }

spec::Shutdown read_shutdown(const Value& value) {
    if (value.is_word("brutal_kill")) return {Duration::zero(), true};
    return {value.is_word("infinity") ? forever : value.duration(shutdown_keywords)};
}

schema::Type shutdown_schema() {
    return schema::either(schema::duration(), schema::keywords(shutdown_keywords));
}

std::vector<spec::Limit> read_limits(const Value& value) {
    std::vector<spec::Limit> limits;
    read_table(value, limit_keys, limits);
    return limits;
}

schema::Type limits_schema() { return table_schema(limit_keys); }

std::vector<spec::Listen> read_listen(const Value& value) {
    if (value.node().children.size() > bounds::passed_descriptors) {
        value.refuse(fmt::format("listen has more sockets than the limit of {}", bounds::passed_descriptors));
    }
    std::vector<spec::Listen> sockets;
    value.each_item(R"(an array such as ["tcp:127.0.0.1:8080"])", [&](const Value& item) {
        spec::Listen socket = read_socket(item);
        if (std::find(sockets.begin(), sockets.end(), socket) != sockets.end()) {
            item.refuse("listen has this address twice; remove one");
        }
        sockets.push_back(std::move(socket));
    });
    return sockets;
}

}  // namespace supd::config
