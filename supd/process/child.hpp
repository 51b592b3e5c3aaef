#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "supd/process/spawn.hpp"

namespace supd::process {

enum class Step : uint8_t {
    none,
    unshare,
    cgroup,
    session,
    descriptors,
    limit,
    nice,
    groups,
    user,
    directory,
    parent,
    exec,
    interpreter,
};

// What the child does between clone and exec. It shares supd's memory while supd waits, and must not
// allocate.
struct ChildPlan {
    const Launch& launch;
    const char* program = nullptr;
    std::string_view search_path;
    std::vector<const char*> argv;  // argv[0] is spare, for the shell that runs a script with no #! line
    std::vector<const char*> envp;
    std::vector<std::string> pid_entries;  // "NAME=", then room for the digits

    std::vector<FdMapping> descriptors;  // sorted by `child`
    bool shares_descriptors = false;
    std::span<const int> inherited;  // to close, unless `shares_descriptors`
    const DescriptorLimit* descriptor_limit = nullptr;
    uint64_t ignored_signals = 0;
    pid_t parent = 0;

    // The child sets these if a step fails.
    Step failed = Step::none;
    int error = 0;
    const spec::Limit* failed_limit = nullptr;
};

// Returns the pid once the child has executed its program, or has set `failed` and is exiting. Returns -1 if
// clone fails.
pid_t start_child(ChildPlan& plan);

// Bit N - 1 stands for signal N.
uint64_t find_ignored_signals();

}  // namespace supd::process
