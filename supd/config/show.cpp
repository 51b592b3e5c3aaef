#include "supd/config/show.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "sources.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/toml_text.hpp"
#include "supd/base/words.hpp"
#include "supd/config/command.hpp"
#include "supd/spec/diff.hpp"

// A field is written according to its type, so a new key needs code here only if its table in the tree file
// has another shape than its struct.
namespace supd::config {
namespace {

using Members = std::vector<std::pair<std::string, std::string>>;

std::string inline_table(const Members& members) {
    std::vector<std::string> assignments;
    assignments.reserve(members.size());
    for (const auto& [key, value] : members)
        assignments.push_back(fmt::format("{} = {}", toml_key(key), value));
    return members.empty() ? "{}" : "{ " + join(assignments, ", ") + " }";
}

bool is_unset_or_off(std::string_view value) {
    return value.empty() || is_listed(value, R"( false 0 "" [] {} "0s" "infinity" )");
}

void add_key_names(const schema::Type& type, std::set<std::string_view>& names) {
    for (const schema::Type& each : type.any_of) add_key_names(each, names);
    if (type.items) add_key_names(*type.items, names);
    if (type.values) add_key_names(*type.values, names);
    for (const schema::Property& key : type.properties) {
        names.insert(key.name);
        add_key_names(key.type, names);
    }
}

// Of every table.
const std::set<std::string_view>& all_key_names() {
    static const std::set<std::string_view> names = [] {
        std::set<std::string_view> found;
        add_key_names(file_schema(), found);
        return found;
    }();
    return names;
}

class ValueWriter {
public:
    explicit ValueWriter(std::string_view instance)
        : instance_(instance.empty() ? reference("instance:id") : std::string{instance}) {}

    // Leaves out the fields that are not keys, since they have been worked out from others.
    template <HasFields T>
    Members members_of(const T& object) const {
        Members members;
        for_each_field_pair(object, T{},
                            [&](std::string_view field, const auto& value, const auto& built_in) {
                                if (!all_key_names().contains(spec::key_of_field(field))) return;
                                std::string text = write(value, field);
                                if (text != write(built_in, field) || !is_unset_or_off(text))
                                    members.emplace_back(spec::key_of_field(field), std::move(text));
                            });
        return members;
    }

    // Empty if there is no value. The name of its `field` tells a signal or a mode from another number.
    template <typename T>
    std::string write(const T& value, [[maybe_unused]] std::string_view field = {}) const {
        if constexpr (std::same_as<T, bool>) {
            return field == "stdin_open" ? toml_string(value ? "open" : "null") : fmt::to_string(value);
        } else if constexpr (std::is_arithmetic_v<T>) {
            return number(value, field);
        } else if constexpr (NamedEnum<T>) {
            return toml_string(name_of(value));
        } else if constexpr (HasFields<T>) {
            return inline_table(members_of(value));
        } else if constexpr (std::ranges::range<T>) {
            std::vector<std::string> items;
            items.reserve(value.size());
            for (const auto& item : value) items.push_back(write(item));
            return "[" + join(items, ", ") + "]";
        } else {
            return value ? write(*value, field) : "";
        }
    }

    std::string write(const std::string& text, std::string_view = {}) const {
        const auto as_written = [](const std::string& name) { return reference("env:" + name); };
        return toml_string(spec::replace_env_references(spec::for_instance(text, instance_), as_written));
    }

    // `values_of` writes what these hold.
    static std::string write(const std::shared_ptr<const spec::Worker>&, std::string_view) { return ""; }
    static std::string write(const std::shared_ptr<const spec::Supervisor>&, std::string_view) { return ""; }
    static std::string write(const spec::ExecContext&, std::string_view) { return ""; }
    static std::string write(const std::map<std::string, std::string>&, std::string_view) { return ""; }

    std::string variables(const spec::ExecContext& exec_context) const {
        Members members;
        members.reserve(exec_context.env.size() + exec_context.secrets.size());
        for (const auto& [name, value] : exec_context.env) members.emplace_back(name, write(value));
        for (const auto& [name, path] : exec_context.secrets)
            members.emplace_back(name, inline_table({{"file", write(path)}}));
        return members.empty() ? "" : inline_table(members);
    }

    std::string write(const spec::ChildPtr& child, std::string_view = {}) const { return write(child->name); }

    static std::string write(Duration duration, std::string_view = {}) {
        const std::string rounded = format_duration(duration);
        const Result<Duration> parsed = parse_duration(rounded);
        if (duration == forever || (parsed && *parsed == duration)) return toml_string(rounded);
        std::string exact = fmt::format("{}.{:09}", duration / 1s, (duration % 1s).count());
        exact.resize(exact.find_last_not_of('0') + 1);
        if (exact.ends_with('.')) exact.pop_back();
        return toml_string(exact + "s");
    }

    // A script that is given substituted values has no form as a string, since that would have a shell parse
    // them.
    std::string write(const spec::Command& command, std::string_view = {}) const {
        if (!command.through_shell) return write(command.argv);
        std::string script = command.argv.at(2);
        if (script.ends_with("\n#")) script.resize(script.size() - 2);
        const Result<spec::Command> parsed = parse_command({script});
        return parsed && *parsed == command ? write(script) : write(command.argv);
    }

    static std::string write(const spec::Shutdown& shutdown, std::string_view) {
        return shutdown.brutal_kill ? toml_string("brutal_kill") : write(shutdown.timeout);
    }

    static std::string write(const spec::Backoff& backoff, std::string_view) {
        if (backoff.max == Duration::zero()) return "false";
        return inline_table({{"min", write(backoff.min)}, {"max", write(backoff.max)}});
    }

    static std::string write(spec::Parallel parallel, std::string_view) {
        if (parallel == spec::Parallel::start) return toml_string(name_of(parallel));
        return fmt::to_string(parallel == spec::Parallel::always);
    }

    std::string write(const spec::StartRetries& retries, std::string_view) const {
        if (!retries.step && !retries.stays_down()) return write(retries.count);
        return inline_table(members_of(retries));
    }

    std::string write(const spec::Ready& ready, std::string_view) const {
        switch (ready.kind) {
        case spec::Ready::Kind::fd: return inline_table({{"fd", write(ready.fd)}});
        case spec::Ready::Kind::log: return inline_table({{"log", write(ready.log_text)}});
        case spec::Ready::Kind::probe: return inline_table({member_of(ready.probe)});
        default: return write(ready.kind);
        }
    }

    std::string write(const spec::Health& health, std::string_view) const {
        Members members = members_of(health);
        members.insert(members.begin(), member_of(health.probe));
        return inline_table(members);
    }

    std::string write(const spec::Output& output, std::string_view) const {
        if (output.kind != spec::Output::Kind::file) return write(output.kind);
        Members members = members_of(output);
        std::erase_if(members, [](const auto& member) { return member.first == "path"; });
        members.emplace(members.begin(), "file", write(output.path));
        return inline_table(members);
    }

    std::string write(const spec::Listen& socket, std::string_view = {}) const {
        const bool is_unix = socket.kind == spec::Listen::Kind::unix_socket;
        return write(fmt::format("{}:{}", is_unix ? "unix" : name_of(socket.kind), socket.address));
    }

    static std::string write(const std::vector<spec::Limit>& limits, std::string_view) {
        const auto amount = [](uint64_t limit) {
            return limit == RLIM_INFINITY ? toml_string("infinity") : fmt::to_string(limit);
        };
        Members members;
        members.reserve(limits.size());
        for (const spec::Limit& limit : limits) {
            members.emplace_back(
                limit.name, limit.soft == limit.hard
                                ? amount(limit.soft)
                                : inline_table({{"soft", amount(limit.soft)}, {"hard", amount(limit.hard)}}));
        }
        return inline_table(members);
    }

    std::string write(const std::vector<spec::EnvFile>& files, std::string_view) const {
        std::vector<std::string> items;
        for (const spec::EnvFile& file : files) {
            if (file.follows_any_link) return write(file.path);
            items.push_back(file.optional ? write(file) : write(file.path));
        }
        return "[" + join(items, ", ") + "]";
    }

    std::string write(const spec::Directory& directory, std::string_view = {}) const {
        return directory.mode ? inline_table(members_of(directory)) : write(directory.path);
    }

private:
    template <typename Number>
    static std::string number(Number value, [[maybe_unused]] std::string_view field) {
        if constexpr (std::same_as<Number, int>) {
            if (field.ends_with("signal") && value != 0) return toml_string(signal_name(value));
        } else if constexpr (std::same_as<Number, uint32_t>) {
            if (field.ends_with("mode") || field == "umask") return toml_string(fmt::format("{:03o}", value));
            if (field == "cpu_max") return fmt::to_string(value / 1000.0);
            if (value == spec::unlimited) return toml_string("infinity");
        } else if constexpr (std::same_as<Number, uint64_t>) {
            if (field == "max_size" && value == 0) return toml_string("infinity");
        }
        return fmt::to_string(value);
    }

    Members::value_type member_of(const spec::Probe& probe) const {
        if (probe.kind == spec::Probe::Kind::command) return {"command", write(probe.command)};
        const bool is_unix = probe.kind == spec::Probe::Kind::unix_socket;
        return {std::string{is_unix ? "unix" : name_of(probe.kind)}, write(probe.target)};
    }

    std::string instance_;
};

std::vector<KeyTable> key_tables_of(const spec::Child& child) {
    if (child.is_supervisor_process()) return {file_keys(), process_keys(), child_keys()};
    if (child.worker) return {worker_keys(), process_keys(), child_keys()};
    if (child.name == "root") return {supervisor_keys()};
    return {supervisor_keys(), child_keys()};
}

std::map<std::string, std::string> values_of(const spec::Child& child, const ValueWriter& writer) {
    std::map<std::string, std::string> values;
    const auto add = [&](const Members& members) { values.insert(members.begin(), members.end()); };
    add(writer.members_of(child));
    if (child.supervisor) {
        add(writer.members_of(*child.supervisor));
        return values;
    }
    const spec::ExecContext& exec_context = child.worker->exec_context;
    add(writer.members_of(*child.worker));
    add(writer.members_of(exec_context));
    values["env"] = writer.variables(exec_context);
    if (child.worker->schedule) values["autostart"] = "";  // it would read as if the schedule were off
    if (child.worker->start_at_boot) values["start_at_boot"] = "";  // `autostart` may say otherwise
    if (exec_context.user_env) values["user_env"] = "";
    // [defaults] may give these to a worker that they do nothing for, but its own table may not.
    if (std::ranges::count(exec_context.listen, spec::Listen::Kind::unix_socket, &spec::Listen::kind) == 0)
        values["listen_mode"] = values["listen_owner"] = "";
    return values;
}

}  // namespace

std::string to_toml(const spec::Child& child, std::string_view instance) {
    std::map<std::string, std::string> values = values_of(child, ValueWriter{instance});
    const bool is_worker = child.worker && !child.is_supervisor_process();
    std::string text = fmt::format("[{}.{}]\n", is_worker ? "worker" : "supervisor", toml_key(child.name));
    for (const KeyTable keys : key_tables_of(child)) {
        for (const Key<ParsedChild>& key : keys) {
            const std::string& value = values[std::string{key.name}];
            if (!value.empty()) text += fmt::format("{} = {}\n", key.name, value);
        }
    }
    return text;
}

}  // namespace supd::config
