#pragma once

#include <sys/types.h>

#include "section_reader.hpp"

namespace supd::importer {

// What [supervisord] and the listeners decide for the output of every program.
struct LogSettings {
    std::string identifier = "supervisor";
    std::string automatic_directory;  // empty if AUTO output is captured, and goes to no file
    std::string config_file;
    uid_t owner = 0;  // of the AUTO files
    bool clears_automatic_files = true;
    bool echoes_all_output = false;
    bool echoes_log_events = false;
};

// From logfile, childlogdir and the keys that go with them, to [daemon] and the result.
LogSettings import_log_settings(Ini& ini, TreeFileBuilder& builder);

// The table of a log file at `path`, with the rotation that KEY_maxbytes and KEY_backups give, and
// `more_keys`.
std::string log_file_table(SectionReader& reader, const std::string& key, const std::string& path,
                           const std::vector<std::string>& more_keys);

// Refuses the value of `key` where supervisord would.
void require_directory_of(SectionReader& reader, std::string_view key, const std::string& path);

}  // namespace supd::importer
