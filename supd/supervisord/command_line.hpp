#pragma once

#include <span>
#include <string>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/import/process_settings.hpp"

namespace supd::supervisord {

struct CommandLine {
    std::string file;  // empty without -c
    std::vector<importer::Override> overrides;
    std::string answer;  // to -h or -v; nothing is then run
};

// The errors have supervisord's words.
Result<CommandLine> parse_command_line(std::span<char*> arguments);

}  // namespace supd::supervisord
