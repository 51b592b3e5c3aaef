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

// What a child does between clone and exec. It runs in our memory while we wait, and cannot allocate.
struct ChildPlan {
    const Launch& launch;
    const char* program = nullptr;
    std::string_view search_path;
    std::vector<const char*> argv;  // after one spare element, for the shell that a bare script needs
    std::vector<const char*> envp;
    std::vector<std::string> pid_entries;  // "NAME=", then room for the digits

    std::vector<Descriptor> descriptors;  // sorted by `child`
    bool shares_descriptors = false;
    std::span<const int> inherited;  // to close, if it does not share
    const DescriptorLimit* descriptor_limit = nullptr;
    uint64_t ignored_signals = 0;
    pid_t parent = 0;

    // The child's answer.
    Step failed = Step::none;
    int error = 0;
    const spec::Limit* failed_limit = nullptr;
};

// Returns once the child has executed its program, or has set `failed` and is exiting; -1 if there is none.
pid_t start_child(ChildPlan& plan);

// Bit N - 1 stands for signal N.
uint64_t find_ignored_signals();

}  // namespace supd::process
