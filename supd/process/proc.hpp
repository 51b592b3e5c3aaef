#pragma once

#include <sys/types.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supd/process/family_tag.hpp"

// Reads information about other processes from /proc.
namespace supd::process {

struct Process {
    pid_t pid = 0;
    uint64_t started = 0;  // in clock ticks; tells this process from a later one with the same pid
    pid_t parent = 0;
    bool dead = false;
    bool has_executed = true;  // false from its fork until its exec
    uint64_t faults = 0;       // page faults since its fork
};

// False if /proc is not mounted, or belongs to another PID namespace, where the same pids mean other
// processes.
bool proc_is_ours();

// Returns /proc/PID/FILE, or an empty string if it cannot be read.
std::string read_proc(pid_t pid, std::string_view file);

std::optional<Process> find_process(pid_t pid);
bool is_alive(const Process& process);

std::vector<pid_t> all_pids();
std::vector<Process> all_processes();
void append_pids(std::string_view separated_by_spaces, std::vector<pid_t>& pids);

// Read /proc/PID/task/TID/children or, on a kernel without that file, scan every process for its parent.
enum class DescendantSearch : uint8_t { children_file, scan };

// `roots` and all their living descendants, parents first.
std::vector<Process> with_descendants(const std::vector<pid_t>& roots, DescendantSearch search);

// Does nothing if the process has exited, even if its pid has been reused.
void send_signals(const Process& process, std::initializer_list<int> signals);

// The inode of the pipe that the process has at this descriptor, if supd may see that.
std::optional<ino_t> pipe_at(pid_t pid, int fd);

std::optional<FamilyTag> tag_in_limits(pid_t pid);
std::optional<FamilyTag> tag_in_environment(pid_t pid);

}  // namespace supd::process
