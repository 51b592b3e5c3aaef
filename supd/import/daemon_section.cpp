#include "daemon_section.hpp"

#include <filesystem>

#include "socket_section.hpp"
#include "supd/base/text.hpp"
#include "supd/import/supervisord_paths.hpp"

namespace supd::importer {
namespace {

// The command line's options become entries, so that no reader of the section need know of them.
void apply_overrides(Section& section, const std::vector<Override>& overrides) {
    for (const auto& [key, value, option] : overrides) {
        Entry* entry = section.find(key);
        if (entry == nullptr) entry = &section.entries.emplace_back();
        *entry = {.key = key, .location = option};
        for (const char letter : value) entry->value.append(letter == '%' ? 2 : 1, letter);
    }
}

// supd itself then does what supervisord does to its own process, and the programs inherit that.
void read_own_process(SectionReader& reader, ProcessSettings& process) {
    process.user = reader.text("user").value_or("");
    process.minfds = static_cast<uint64_t>(reader.clamped("minfds", 0, INT64_MAX).value_or(1024));
    process.minprocs = static_cast<uint64_t>(reader.clamped("minprocs", 0, INT64_MAX).value_or(200));
    process.nodaemon = reader.flag("nodaemon") == true;
    process.umask = static_cast<uint32_t>(reader.number("umask", 0, 0777, 8).value_or(022));
    const std::optional<std::string> directory = reader.text("directory");
    if (!directory) return;
    process.directory = normalized_path(*directory);
    if (std::error_code ignored; !std::filesystem::is_directory(process.directory, ignored))
        reader.refuse("directory",
                      fmt::format("{} is not an existing directory; make it, or name another", *directory));
}

// Under its own name supd keeps its process as it is, so each program is given those settings.
void import_as_defaults(SectionReader& reader, Table& defaults, GlobalSettings& globals) {
    globals.user = user_of(reader, {});
    if (reader.clamped("minfds", 0, INT64_MAX) > 1024)
        reader.warn_left_out("minfds", "a worker that needs more descriptors takes limits = { nofile = N }");
    if (reader.flag("nodaemon") == true) return;
    import_umask(reader, defaults);
    if (const auto directory = reader.text("directory"); directory && !directory->empty())
        globals.directory = path_from(reader, "directory", *directory, globals);
}

// It is relative to where supervisord was started, whatever `directory` is.
void import_pid_file(SectionReader& reader, Table& daemon) {
    const std::optional<std::string> given = reader.text("pidfile");
    if (!reader.options().as_supervisord) {
        if (given && !given->empty())
            daemon.set("pid_file", toml_string(path_from(reader, "pidfile", *given, {})));
        return;
    }
    const std::string path = normalized_path(given && !given->empty() ? *given : "supervisord.pid");
    require_directory_of(reader, "pidfile", path);
    daemon.set("pid_file", toml_string(path));
}

}  // namespace

GlobalSettings import_daemon_section(Ini& ini, TreeFileBuilder& builder, Table& defaults) {
    GlobalSettings globals;
    const bool as_supervisord = builder.options().as_supervisord;
    Table& daemon = builder.find_or_add("daemon");
    if (Section* section = ini.find("supervisord")) {
        apply_overrides(*section, builder.options().overrides);
        SectionReader reader{ini, *section, builder, defaults};
        if (as_supervisord) {
            read_own_process(reader, builder.process);
            if (!builder.process.nodaemon) globals.directory = builder.process.directory;
            daemon.set("signals", R"({ INT = "stop", HUP = "restart_tree", USR2 = "reopen_logs" })");
        } else {
            import_as_defaults(reader, defaults, globals);
        }
        if (!globals.directory.empty()) defaults.set("directory", toml_string(globals.directory));
        import_pid_file(reader, daemon);
        globals.environment = reader.variables("environment");
    }
    globals.server_url = import_socket_section(ini, globals.environment, builder, daemon);
    return globals;
}

}  // namespace supd::importer
