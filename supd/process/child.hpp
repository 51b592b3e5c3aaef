#pragma once

#include <array>
#include <atomic>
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
    oom_score_adj,
    no_new_privileges,
    writable,
    session,
    descriptors,
    terminal,
    limit,
    nice,
    groups,
    user,
    capabilities,
    directory,
    exec,
    interpreter,
};

// What the child does between clone and exec. It shares the daemon's memory, and the daemon runs on
// meanwhile, so the child must not allocate or set errno, and this must live until `is_running` is 0.
struct ChildPlan {
    Launch launch;
    const char* program = nullptr;
    std::string_view search_path;
    std::vector<const char*> argv;  // argv[0] is spare, for the shell that runs a script with no #! line
    std::vector<const char*> envp;
    std::vector<std::string> pid_entries;  // "NAME=", then room for the digits

    std::vector<FdMapping> descriptors;  // sorted by `child`
    bool shares_descriptors = false;
    std::span<const int> inherited;  // to close, unless `shares_descriptors`
    const DescriptorLimit* descriptor_limit = nullptr;
    std::string default_directory;
    Capabilities to_drop_from_bounding_set = 0;
    bool no_new_privileges = false;
    uint64_t ignored_signals = 0;
    int cgroup_procs = -1;
    Spawner* spawner = nullptr;  // until Child::wait
    LowDescriptors::Loan loan;
    SpawnProgress own_progress{};
    SpawnProgress* progress = &own_progress;
    bool restores_dumpable = false;
    bool keeps_session = false;

    // The child sets these if a step fails.
    Step failed = Step::none;
    int error = 0;
    const spec::Limit* failed_limit = nullptr;

    // The kernel clears this, and wakes its futex, when the child executes its program or exits.
    std::atomic<pid_t> is_running{1};
    // Only the pages that the child touches cost memory.
    alignas(16) std::array<char, 32 * 1024> stack;
};

// Records the failure, if the result of a `raw_syscall` is one.
inline bool succeeds(ChildPlan& plan, Step step, long result) {
    if (result >= 0) return true;
    plan.failed = step;
    plan.error = static_cast<int>(-result);
    return false;
}

inline constexpr Duration usual_exec_time = 2ms;

// Returns the pid, or -1 if clone fails. With `waits` it returns only once `is_running` is 0.
pid_t start_child(ChildPlan& plan, bool waits);

// Returns once `is_running` is 0, or after `limit`.
void wait_for_exec(const ChildPlan& plan, Duration limit);

// Returns only if a step fails.
void become_child(ChildPlan& plan);

// Bit N - 1 stands for signal N.
uint64_t find_ignored_signals();

}  // namespace supd::process
