#pragma once

#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "supd/config/config.hpp"
#include "supd/process/family_tag.hpp"
#include "supd/process/limits.hpp"
#include "supd/spec/tree.hpp"

namespace supd::daemon {

// What a supd learns as it starts, and keeps through upgrades.
struct Settings {
    std::string program;       // the path that it was run by
    std::string file;          // absolute; empty with no tree
    std::string socket;        // empty with none
    uint32_t socket_hash = 0;  // of its process::DaemonId
    std::vector<std::string> command;
    std::vector<std::string> only;
    bool dev = false;
    int detach_fd = -1;  // with --detach; see `let_caller_return`
    process::DescriptorLimit original_limit;
    bool had_terminal = false;
    std::vector<pid_t> shells;     // its ancestors on that terminal
    std::string linked_directory;  // its current directory, if the user entered that through a symbolic link
    std::string start_directory;   // see Invocation

    std::string name_prefix;  // of a supervisor process: "NAME/" for each one that it is within
    std::optional<spec::LogFormat> log_format;  // from --log-format, or from the supd above
    std::vector<std::string> env_files;         // the `[daemon] env_file` of the supd above it

    // These are not saved.
    pid_t keeper_pid = 0;              // the pid that the user knows
    bool has_distinct_status = false;  // see Invocation, also for the next three
    bool returns_at_boot = false;
    bool is_socket_listed = false;
    config::Mode callers_mode;

    config::Mode mode() const {
        config::Mode mode = callers_mode;
        mode.dev = dev;
        mode.is_supervisor_process = !name_prefix.empty();
        mode.env_files = env_files;
        return mode;
    }
    process::DaemonId daemon_id() const { return {socket_hash, keeper_pid}; }
};

// How a supd tells a supervisor process its `name_prefix`, `log_format` and `env_files`.
inline constexpr const char* name_prefix_variable = "SUPD_BRANCH";
inline constexpr const char* log_format_variable = "SUPD_LOG_FORMAT";
inline constexpr const char* env_files_variable = "SUPD_ENV_FILES";  // one on each line

// Runs the very binary that is running, even if it has been replaced or a user cannot reach its directory.
inline constexpr const char* running_program = "/proc/self/exe";

// Of supd's own environment; empty if it is not set.
inline std::string_view own_variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

}  // namespace supd::daemon
