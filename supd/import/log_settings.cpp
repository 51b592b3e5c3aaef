#include "log_settings.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/import/supervisord_paths.hpp"

namespace supd::importer {
namespace {

constexpr uint64_t default_max_bytes = 50 * bounds::mib;
constexpr int64_t default_backups = 10;
constexpr int64_t max_backups = 1000;

std::string size_value(uint64_t bytes) {
    if (bytes == 0) return R"("infinity")";
    for (const auto& [shift, unit] : {std::pair{30, "GiB"}, {20, "MiB"}, {10, "KiB"}}) {
        if (bytes % (uint64_t{1} << shift) == 0) return fmt::format(R"("{}{}")", bytes >> shift, unit);
    }
    return std::to_string(bytes);
}

// Where Python keeps temporary files. Empty if none of those places can be written to.
std::string temporary_directory() {
    const std::initializer_list<const char*> places{
        std::getenv("TMPDIR"), std::getenv("TEMP"), std::getenv("TMP"), "/tmp", "/var/tmp", "."};
    for (const char* place : places) {
        if (place != nullptr && ::access(place, W_OK | X_OK) == 0) return normalized_path(place);
    }
    return {};
}

// The file is first read before supd changes to that user.
uid_t uid_of(const std::string& user) {
    if (user.empty()) return ::geteuid();
    if (const std::optional<uid_t> number = parse_number<uid_t>(user)) return *number;
    const passwd* account = ::getpwnam(user.c_str());
    return account != nullptr ? account->pw_uid : ::geteuid();
}

// That well-known listener does nothing but copy PROCESS_LOG events to supervisord's stdout.
bool has_listener_that_prints_output(Ini& ini) {
    return std::ranges::any_of(ini.sections, [](Section& section) {
        const Entry* handler = section.kind == "eventlistener" ? section.find("result_handler") : nullptr;
        return handler != nullptr && handler->value.starts_with("supervisor_stdout:");
    });
}

// Returns whether the level is one at which supervisord also logs its programs' output.
bool import_log_level(SectionReader& reader, Table& daemon) {
    if (reader.variable_text("loglevel")) return false;
    const std::string level = keyword_form(reader.resolved_text("loglevel").value_or("info"));
    if (level == "debug" || level == "trace" || level == "blather") return true;
    if (level != "info" && level != "warn" && level != "error" && level != "critical") {
        reader.refuse("loglevel",
                      fmt::format(R"("{}" is not a level; use one such as warn, info or debug)", level));
    } else if (level != "info" && reader.options().as_supervisord) {
        daemon.set("log_level", level == "warn" ? R"("warning")" : R"("error")");
    }
    return false;
}

}  // namespace

std::string log_file_table(SectionReader& reader, const std::string& key, const std::string& path,
                           const std::vector<std::string>& more_keys) {
    const uint64_t max_bytes = reader.bytes(key + "_maxbytes").value_or(default_max_bytes);
    const int64_t backups = reader.clamped(key + "_backups", 0, max_backups).value_or(default_backups);
    std::vector<std::string> keys{"file = " + toml_string(path)};
    keys.insert(keys.end(), more_keys.begin(), more_keys.end());
    const bool is_device =
        (path.starts_with("/dev/") && !path.starts_with("/dev/shm/")) || path.starts_with("/proc/");
    if (is_device) {
        std::erase_if(keys, [](const std::string& each) { return each.starts_with("create_mode"); });
    } else {
        keys.push_back("max_size = " + size_value(max_bytes));
        if (max_bytes > 0) keys.push_back(fmt::format("keep = {}", backups));
    }
    return "{ " + join(keys, ", ") + " }";
}

void require_directory_of(SectionReader& reader, std::string_view key, const std::string& path) {
    std::error_code ignored;
    if (!reader.options().as_supervisord ||
        std::filesystem::is_directory(std::filesystem::path{normalized_path(path)}.parent_path(), ignored))
        return;
    reader.refuse(
        key,
        fmt::format("The directory named as part of the path {} does not exist; make it, or name another",
                    path));
}

LogSettings import_log_settings(Ini& ini, TreeFileBuilder& builder) {
    Table& daemon = builder.find_or_add("daemon");
    daemon.set("log_format", R"("raw")");
    LogSettings settings;
    Section* section = ini.find("supervisord");
    if (section == nullptr) return settings;
    SectionReader reader{ini, *section, builder, daemon};
    settings.identifier = reader.resolved_text("identifier").value_or(settings.identifier);
    settings.clears_automatic_files = reader.flag("nocleanup") != true;
    settings.echoes_log_events = has_listener_that_prints_output(ini);
    const bool prints_own_lines = reader.flag("silent") != true && reader.flag("nodaemon") == true;
    settings.echoes_all_output = import_log_level(reader, daemon) && prints_own_lines;
    if (reader.flag("strip_ansi") == true) reader.warn_left_out("strip_ansi", "log files keep their colours");
    if (!reader.options().to_run) return settings;

    const std::optional<std::string> directory = reader.text("childlogdir");
    const std::string path = reader.text("logfile").value_or("supervisord.log");
    const std::string file =
        log_file_table(reader, "logfile", normalized_path(path), {R"(create_mode = "666")"});
    if (!reader.options().as_supervisord) return settings;

    const std::string& location = reader.section().location;
    settings.config_file = normalized_path(location.substr(0, location.rfind(':')));
    settings.owner = uid_of(reader.text("user").value_or(""));
    settings.automatic_directory = directory ? normalized_path(*directory) : temporary_directory();
    if (std::error_code ignored;
        directory && !std::filesystem::is_directory(settings.automatic_directory, ignored))
        reader.refuse("childlogdir",
                      fmt::format("{} is not an existing directory; make it, or name another", *directory));
    daemon.set("own_lines", prints_own_lines ? R"("stdout")" : R"("null")");
    if (path == "syslog") {
        reader.warn_left_out("logfile", "supd does not write to syslog");
    } else if (!path.empty()) {
        require_directory_of(reader, "logfile", path);
        daemon.set("log_file", file);
    }
    return settings;
}

}  // namespace supd::importer
