#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "supd/config/config.hpp"

// The ways in which supd can be run. Each gives its exit status.
namespace supd::daemon {

inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;

struct LoadedTree {
    spec::Tree tree;
    std::vector<std::string> warnings;
    SUPD_FIELDS(tree, warnings);
};

struct Invocation {
    char** argv = nullptr;  // for an upgrade
    std::string file;
    std::string socket;
    std::string log_format;  // a spec::LogFormat, or empty
    std::vector<std::string> command;
    bool has_distinct_status = false;  // the status 2 of a child or of COMMAND becomes 1
    std::vector<std::string> only;
    bool dev = false;
    bool detach = false;

    // The rest are for a caller with a command line of its own, which has read `file` already.
    std::optional<LoadedTree> loaded;
    config::Mode mode;              // for each later read of the file
    std::string start_directory;    // where relative paths start, since the caller may have left it
    bool returns_at_boot = false;   // `detach` waits only until the socket answers
    bool is_socket_listed = false;  // supctl finds `socket` without being told
    std::function<int(const std::string& socket)> refuse_second_instance;  // gives the exit status

    bool has_tree() const { return !file.empty() || command.empty() || dev || !only.empty(); }
};

// Runs the tree, the COMMAND or both, or takes up a tree that an upgrade has handed over.
int run(const Invocation& invocation);

// `--check`. With no file given, it takes the one that `run` would.
int check(const Invocation& invocation, bool strict);

// `--clean-up`: what `run` does first about a supd that was killed, and no more.
int clean_up(const Invocation& invocation);

// `--check-snapshot`. A file of "-" is standard input.
int check_snapshot(const std::string& file);

}  // namespace supd::daemon
