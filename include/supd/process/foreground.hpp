#pragma once

#include "supd/process/spawn.hpp"

// The COMMAND of `supd -- COMMAND`, whether the keeper runs it alone or the daemon runs it beside a tree.
namespace supd::process {

inline Launch foreground_launch(const std::vector<std::string>& argv) {
    return {.argv = argv, .inherit = InheritEnv::everything, .foreground = true};
}

// The exit status that a shell would give.
inline int shell_status(const Exit& exit) { return exit.signal != 0 ? 128 + exit.signal : exit.code; }
inline int shell_status(const Error& failed_start) { return failed_start.code == ENOENT ? 127 : 126; }

}  // namespace supd::process
