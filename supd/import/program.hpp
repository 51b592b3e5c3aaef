#pragma once

#include "log_settings.hpp"
#include "section_reader.hpp"

namespace supd::importer {

// What [supervisord] gives to every program.
struct GlobalSettings {
    Variables environment;
    std::string directory;   // empty if programs start in supervisord's working directory
    std::string server_url;  // for SUPERVISOR_SERVER_URL; empty if there is no server
    std::string user;        // empty if supd itself changes to it
    LogSettings logs;
};

// `user` and `umask`, which a program and [supervisord] both have.
std::string user_of(SectionReader& reader, const GlobalSettings& globals);  // empty for supd's own
void import_umask(SectionReader& reader, Table& table);

// A path as supervisord would open it, from its own directory, and with "~" expanded where it does that. For
// `supctl import` it is made relative to the tree file, if it lies below that.
std::string path_from(SectionReader& reader, std::string_view key, const std::string& path,
                      const GlobalSettings& globals);

}  // namespace supd::importer
