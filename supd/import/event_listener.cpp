#include "event_listener.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "supd/base/text.hpp"
#include "supd/import/event_types.hpp"

namespace supd::importer {
namespace {

constexpr std::string_view default_result_handler = "supervisor.dispatchers:default_handler";

// The program that translates may be a link named supervisord, in a directory that has no supctl.
std::string path_of_supctl() {
    std::error_code error;
    const std::string beside =
        std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / "supctl";
    return !error && ::access(beside.c_str(), X_OK) == 0 ? beside : "supctl";
}

std::vector<std::string> event_types_of(SectionReader& reader) {
    const Result<std::vector<std::string>> types =
        parse_event_types(reader.resolved_text("events").value_or(""));
    if (!types) {
        reader.refuse("events", types.error().message);
        return {};
    }
    std::vector<std::string> unsent = *types;
    std::erase_if(unsent, is_ever_sent);
    if (!unsent.empty()) {
        reader.warn("events", fmt::format("{} gets no {} events, since supd has none",
                                          reader.section().title(), list_in_words(unsent, "or")));
    }
    return *types;
}

bool hears_of_shutdown(const std::vector<std::string>& types) {
    return std::ranges::any_of(types, [](const std::string& wanted) {
        return includes_event_type(wanted, "PROCESS_STATE_STOPPING") ||
               includes_event_type(wanted, "PROCESS_STATE_STOPPED") ||
               includes_event_type(wanted, "SUPERVISOR_STATE_CHANGE_STOPPING");
    });
}

void set_stop_command(SectionReader& reader, Table& worker) {
    std::vector<std::string> words{path_of_supctl(), "listener", "--stop",
                                   reader.text("stopsignal").value_or("TERM")};
    if (reader.flag("stopasgroup") == true) words.emplace_back("--whole-group");
    worker.set("stop_command", toml_array(words));
}

}  // namespace

std::vector<std::string> import_listener(SectionReader& reader, Table& worker, const ProcessName& /*process*/,
                                         const GlobalSettings& globals, std::vector<std::string> command) {
    const std::vector<std::string> types = event_types_of(reader);
    if (hears_of_shutdown(types)) set_stop_command(reader, worker);
    std::vector<std::string> words{path_of_supctl(), "listener", "--events", join(types, ",")};
    const auto add_option = [&](const std::string& name, const std::string& value) {
        words.push_back(name + "=" + value);
    };
    if (const auto size = reader.number("buffer_size", 1, INT32_MAX))
        add_option("--buffer-size", std::to_string(*size));
    if (globals.logs.identifier != LogSettings{}.identifier) add_option("--server", globals.logs.identifier);
    // The adapter needs supd's user to reach the socket, so only the listener itself changes its user.
    if (const std::string user = user_of(reader, globals); !user.empty()) add_option("--user", user);
    if (reader.resolved_text("result_handler").value_or(std::string{default_result_handler}) !=
        default_result_handler) {
        reader.warn_left_out("result_handler", "supd runs no Python, and takes any result but FAIL for OK");
        words.emplace_back("--any-result");
    }
    if (reader.flag("redirect_stderr") == true)
        reader.refuse("redirect_stderr", "a listener's stdout is only for its answers; remove this line");
    worker.set("scratch_state", "true", "holds the events that wait for the listener");
    words.emplace_back("--");
    command.insert(command.begin(), words.begin(), words.end());
    return command;
}

}  // namespace supd::importer
