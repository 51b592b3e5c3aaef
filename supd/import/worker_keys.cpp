#include "worker_keys.hpp"

#include <algorithm>
#include <csignal>

#include "program_command.hpp"
#include "program_output.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

constexpr int64_t default_start_seconds = 1;
constexpr int64_t default_start_retries = 3;
constexpr int64_t default_stop_seconds = 10;

std::string seconds_in(SectionReader& reader, std::string_view key, int64_t otherwise) {
    if (const auto variable = reader.variable_text(key)) return toml_string(*variable + "s");
    return fmt::format(R"("{}s")", reader.clamped(key, 0, INT32_MAX).value_or(otherwise));
}

std::string retries_in(SectionReader& reader) {
    if (const auto variable = reader.variable_text("startretries")) return toml_string(*variable);
    const int64_t count = reader.clamped("startretries", 0, INT32_MAX).value_or(default_start_retries);
    return count == INT32_MAX ? R"("infinity")" : std::to_string(count);
}

void import_start(SectionReader& reader, Table& worker) {
    if (const auto variable = reader.variable_text("autostart")) {
        worker.set("start_at_boot", toml_string(*variable));
    } else if (reader.flag("autostart") == false) {
        worker.set("start_at_boot", "false");
    }
    worker.set("min_uptime", seconds_in(reader, "startsecs", default_start_seconds));
    worker.set("start_retries",
               fmt::format(R"({{ count = {}, step = "1s", then = "stay_down" }})", retries_in(reader)));
}

void import_restart(SectionReader& reader, Table& worker) {
    const std::string rule = reader.resolved_text("autorestart").value_or("unexpected");
    if (const std::optional<bool> always = parse_flag(rule)) {
        worker.set("restart", *always ? R"("permanent")" : R"("temporary")");
    } else if (keyword_form(rule) == "unexpected") {
        worker.set("restart", R"("transient")");
    } else {
        reader.refuse("autorestart", fmt::format(R"("{}" is not true, false or unexpected)", rule));
    }
    const std::string list = reader.resolved_text("exitcodes").value_or("0");
    if (list == "0") return;
    std::vector<std::string> codes;
    for (const std::string_view word : list.empty() ? std::vector<std::string_view>{} : split(list, ',')) {
        const int64_t code = parse_integer(word).value_or(-1);
        if (code < 0 || code > UINT8_MAX)
            return reader.refuse("exitcodes", fmt::format(R"("{}" is not from 0 to 255)", word));
        codes.push_back(std::to_string(code));
    }
    worker.set("success", "[" + join(codes, ", ") + "]");
}

void import_stop(SectionReader& reader, Table& worker) {
    if (const auto variable = reader.variable_text("stopsignal")) {
        worker.set("stop_signal", toml_string(*variable));
    } else if (const std::optional<std::string> name = reader.resolved_text("stopsignal")) {
        const Result<int> signal = parse_signal(*name);
        if (!signal) return reader.refuse("stopsignal", signal.error().message);
        if (*signal != SIGTERM) worker.set("stop_signal", toml_string(signal_name(*signal)));
    }
    worker.set("shutdown", seconds_in(reader, "stopwaitsecs", default_stop_seconds));
    // killasgroup has no key, as supd always ends all that a worker has started.
    const std::optional<bool> kills_group = reader.flag("killasgroup");
    if (reader.flag("stopasgroup") != true) return;
    worker.set("stop_scope", R"("family")");
    if (kills_group == false)
        reader.refuse_if_run("killasgroup", "it cannot be false with stopasgroup = true; remove it");
}

// The `environment` of [supervisord] overrides the SUPERVISOR_* variables, and the program's overrides both.
void import_environment(ProcessReaders& readers, const ProcessName& name, const GlobalSettings& globals,
                        Table& worker) {
    Variables given{{"SUPERVISOR_GROUP_NAME", name.group}, {"SUPERVISOR_PROCESS_NAME", name.name}};
    const std::string url = readers.shared.text("serverurl").value_or("");
    if (!url.empty() && keyword_form(url) != "auto") given.emplace_back("SUPERVISOR_SERVER_URL", url);
    std::erase_if(given, [&](const auto& variable) {
        return std::ranges::count(globals.environment, variable.first, &Variables::value_type::first) > 0;
    });
    worker.set_env(given);
    worker.set_env(readers.environment);
}

}  // namespace

void import_process(Ini& ini, const Process& process, const GlobalSettings& globals, TreeFileBuilder& builder,
                    Table& worker) {
    ProcessReaders readers{ini, process, globals, builder, worker};
    std::string directory = readers.own.text("directory").value_or("");
    if (!directory.empty()) directory = path_from(readers.own, "directory", directory, globals);
    import_command(readers.own, worker, process.name, directory, globals);
    if (!directory.empty()) worker.set("directory", toml_string(directory));
    const std::string user = user_of(readers.shared, globals);
    if (!user.empty() && process.section->kind != "eventlistener") worker.set("user", toml_string(user));
    import_umask(readers.shared, worker);
    import_start(readers.shared, worker);
    import_restart(readers.shared, worker);
    import_stop(readers.shared, worker);
    import_output(readers.own, worker, globals);
    import_environment(readers, process.name, globals, worker);
}

}  // namespace supd::importer
