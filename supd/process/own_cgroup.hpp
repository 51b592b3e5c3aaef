#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "supd/process/family_limits.hpp"

// The cgroup (v2) that supd was started in.
namespace supd::process {

inline constexpr mode_t cgroup_mode = 0755;

// The path from the root of our cgroup namespace; empty if there is none. A `controller` is of cgroup v1.
std::string cgroup_of(pid_t pid, std::string_view controller = "");

// As `cgroup_of`. It stays the same when supd moves to its leaf.
std::string own_cgroup_path();

// Trimmed, and empty if the file cannot be read.
std::string read_cgroup_file(const std::string& directory, std::string_view name);
Result<> write_cgroup_file(const std::string& directory, std::string_view name, std::string_view text);

// The number after `name` in the text of a file such as memory.events, or 0.
uint64_t counter_in(std::string_view text, std::string_view name);

// The directory of supd's cgroup, or why supd may not make cgroups in it.
Result<std::string> delegated_cgroup();

// The kernel gives a controller only to the children of a cgroup that has no process of its own. So this
// first moves supd, and whatever else is in `own`, to a child that is called the leaf.
Result<> enable_controller(const std::string& own, Controller controller);
std::string leaf_of(const std::string& own);

// Undoes `enable_controller`, unless another supd in the same cgroup still needs a controller.
void remove_leaf(const std::string& own);

// The pids.max of supd's cgroup, if there is one.
std::optional<size_t> cgroup_process_limit();

}  // namespace supd::process
