#include "daemon_section.hpp"

namespace supd::importer {

GlobalSettings import_daemon_section(Ini& ini, TreeFileBuilder& builder, Table& defaults) {
    GlobalSettings globals;
    if (Section* section = ini.find("supervisord")) {
        SectionReader reader{ini, *section, builder, defaults};
        import_user(reader, defaults);
        if (reader.flag("nodaemon") != true) {
            import_umask(reader, defaults);
            if (const auto directory = reader.text("directory"); directory && !directory->empty()) {
                globals.directory = path_from(reader, "directory", *directory, globals);
                defaults.set("directory", toml_string(globals.directory));
            }
        }
        globals.environment = reader.variables("environment");
    }
    if (Section* section = ini.find("unix_http_server")) {
        SectionReader reader{ini, *section, builder, defaults};
        reader.define_env(globals.environment);
        if (const auto file = reader.text("file")) globals.server_url = "unix://" + *file;
    }
    return globals;
}

}  // namespace supd::importer
