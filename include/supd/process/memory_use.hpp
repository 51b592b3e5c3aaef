#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>
#include <vector>

// The memory that processes use, from /proc. It counts what the kernel cannot take back: their own and their
// shared memory, in RAM or in swap, but not the pages of files. These calls may block.
namespace supd::process {

// Quick, but it counts a shared page once for each process that has it.
uint64_t memory_at_most(const std::vector<pid_t>& pids);

// Counts a shared page once, for which the kernel walks the page tables. With `may_change_user`, it takes on
// the user of a process that it may not read otherwise, and so it must run in a process of its own.
uint64_t memory_used(const std::vector<pid_t>& pids, bool may_change_user);

// Whether one of them is in a cgroup whose path lacks `part`.
bool any_outside_cgroup(const std::vector<pid_t>& pids, std::string_view part);

}  // namespace supd::process
