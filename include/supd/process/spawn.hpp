#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/process/identity.hpp"
#include "supd/process/limits.hpp"
#include "supd/spec/worker.hpp"

namespace supd::process {

// Which of supd's own variables a child starts from.
enum class InheritEnv : uint8_t {
    nothing,
    ordinary,  // all but NOTIFY_SOCKET, LISTEN_*, WATCHDOG_* and SUPD_*, which are meant for supd
    everything,
};

struct FdMapping {
    int child = -1;   // its number in the child
    int source = -1;  // its number in supd; not owned
};

struct Launch {
    std::vector<std::string> argv;
    std::string program;  // what to execute, if not argv[0]

    InheritEnv inherit = InheritEnv::ordinary;
    std::vector<std::string> env;                // "NAME=value", one for each name: see `set_env`
    std::vector<std::string> own_pid_variables;  // names, such as LISTEN_PID, to set to the child's pid

    std::string directory;
    std::optional<Identity> identity;
    std::optional<uint32_t> umask;
    std::optional<int> nice;
    std::vector<spec::Limit> limits;
    std::vector<FdMapping> descriptors;  // any of 0, 1 and 2 that is left out is /dev/null
    int parent_death_signal = SIGTERM;   // 0 for none

    // For `supd -- COMMAND`. The child gets a process group in supd's session instead of a new session, takes
    // over the terminal if supd has it, and keeps every descriptor that supd inherited.
    bool foreground = false;

    // Families::spawn fills these in.
    uint64_t tag = 0;
    int cgroup_procs = -1;

    void set_env(std::string_view name, std::string_view value);  // replaces an earlier value
};

// Starts processes at a cost that does not grow with supd's memory or descriptors. Use it from one thread,
// which must live as long as the children: their parent-death signal follows the thread.
class Spawner {
public:
    // `original` is the limit that children get, if supd has raised its own. Makes no system call.
    explicit Spawner(std::optional<DescriptorLimit> original = std::nullopt) : original_(original) {}

    // Reserves a few low descriptor numbers. The first `spawn` does so too, but after an upgrade call this
    // before anything else is opened.
    void reserve_descriptors();

    // Returns once the program has been executed. After a failure there is no child, not even to reap, and
    // Error::code is the errno of the step that the message names.
    Result<pid_t> spawn(const Launch& launch);

private:
    class LowDescriptorLoan;

    Result<pid_t> spawn_without_sharing(const Launch& launch);

    std::optional<DescriptorLimit> original_;
    std::optional<uint64_t> ignored_signals_;
    // Set once the system has refused to share the descriptor table.
    std::optional<std::vector<int>> inherited_;
    UniqueFd null_;
    std::vector<UniqueFd> low_descriptors_;
    pid_t self_ = 0;
};

// Once a `foreground` child has ended, gives the terminal that it took back to supd's process group.
void reclaim_terminal(pid_t child);

}  // namespace supd::process
