#pragma once

#include <optional>
#include <span>
#include <string>

#include "supd/daemon/run.hpp"

namespace supd::daemon {

struct CommandLine {
    Invocation invocation;
    std::optional<std::string> snapshot_to_check;
    bool help = false;
    bool version = false;
    bool check = false;
    bool strict = false;
    bool clean_up = false;
    bool schema = false;
};

// Reads what comes before `--`, starting with the program's name.
Result<CommandLine> read_options(std::span<char*> arguments);

std::string usage_text();

}  // namespace supd::daemon
