#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/process/confinement.hpp"
#include "supd/process/exec_poller.hpp"
#include "supd/process/identity.hpp"
#include "supd/process/limits.hpp"
#include "supd/process/low_descriptors.hpp"
#include "supd/process/shared_state.hpp"
#include "supd/spec/worker.hpp"

namespace supd::process {

// Which of supd's own variables a child starts from.
enum class InheritEnv : uint8_t {
    nothing,
    ordinary,  // all but those by which a service manager, or another supd, speaks to supd
    everything,
};

struct FdMapping {
    int child = -1;   // its number in the child
    int source = -1;  // its number in supd; not owned
};

struct Launch {
    std::vector<std::string> argv;
    std::string program;        // what to execute, if not argv[0]
    std::string shown_program;  // what messages call it, if its name has a value from an env_file

    InheritEnv inherit = InheritEnv::ordinary;
    std::vector<std::string> env;                // "NAME=value", one for each name: see `set_env`
    std::vector<std::string> own_pid_variables;  // names, such as LISTEN_PID, to set to the child's pid
    uint64_t env_file_digest = 0;                // see `digest_of_files`
    bool has_secret_path = false;                // PATH is from a file, so no message may show it
    std::map<std::string, std::string> daemon_variables;  // for `set_arguments`

    std::string directory;
    std::optional<Identity> identity;
    std::optional<uint32_t> umask;
    std::optional<int> nice;
    std::vector<spec::Limit> limits;
    std::optional<int> oom_score_adj;
    Confinement confinement;
    std::shared_ptr<const Ruleset> ruleset;  // made from `confinement.writable`, or else the start fails
    std::vector<FdMapping> descriptors;      // any of 0, 1 and 2 that is left out is /dev/null
    bool takes_terminal = false;             // its stdin becomes its controlling terminal

    // For `supd -- COMMAND`. The child gets a process group in supd's session instead of a new session, takes
    // over the terminal if supd has it, and keeps every descriptor that supd inherited.
    bool foreground = false;

    // For a check. The child takes every step but the last, and exits once it has found that it may execute
    // its program.
    bool is_trial = false;

    // Spawner::start need not wait for the exec, so that the caller can make more children meanwhile. The
    // caller must then call Child::wait soon.
    bool may_overlap = false;
    SpawnProgress* progress = nullptr;  // where another process can see it; one for each child that overlaps

    // Families::start fills these in.
    uint64_t tag = 0;
    int cgroup_procs = -1;

    void set_env(std::string_view name, std::string_view value);  // replaces an earlier value
};

struct ChildPlan;

// A new process. On a hung file system it can take for ever to enter its directory or execute its program.
class Child {
public:
    Child(Child&&) noexcept;
    Child& operator=(Child&&) noexcept;
    ~Child();

    pid_t pid() const { return pid_; }

    // Waits a moment for the outcome, which is nearly always enough. Only the first call does anything.
    void wait();
    // Nothing until it has executed its program, has failed to, or has been killed. After a failure it exits
    // by itself, and Error::code is the errno of the step that the message names.
    std::optional<Result<>> outcome() const;
    // For one that has been killed because it had no outcome.
    Error hang_error() const;

private:
    friend class Spawner;
    explicit Child(std::unique_ptr<ChildPlan> plan);

    std::unique_ptr<ChildPlan> plan_;
    pid_t pid_ = 0;
};

// Starts processes at a cost that does not grow with supd's memory or descriptors.
class Spawner {
public:
    // `original` is the limit that children get, if supd has raised its own. Makes no system call.
    explicit Spawner(std::optional<DescriptorLimit> original = std::nullopt) : original_(original) {}

    // Reserves a few low descriptor numbers. The first `start` does so too, but after an upgrade call this
    // before anything else is opened.
    void reserve_descriptors() { low_descriptors_.reserve(); }

    // A path to supd's own directory. A child that is given none enters it anew, and so follows a link on it.
    void set_default_directory(std::string path) { default_directory_ = std::move(path); }

    // Calls Child::wait, unless the launch `may_overlap`. The descriptors in `launch` can then be closed,
    // whether the outcome is known or not.
    Result<Child> start(Launch launch);
    // False while the children that have not been waited for hold too many of the low descriptors.
    bool has_room() const { return 2 * low_descriptors_.free_count() >= LowDescriptors::count; }

private:
    friend class Child;

    Result<Child> start_without_sharing(Launch launch);

    std::optional<DescriptorLimit> original_;
    std::string default_directory_;
    std::optional<uint64_t> ignored_signals_;
    // Set once the system has refused to share the descriptor table.
    std::optional<std::vector<int>> inherited_;
    bool sharing_works_ = false;
    LowDescriptors low_descriptors_;
    ExecPoller exec_poller_;
    bool waits_for_exec_ = false;
};

// All the variables that a child would get, as "NAME=value".
std::vector<std::string> environment_of(Launch launch);

inline constexpr const char* own_oom_score_adj = "/proc/self/oom_score_adj";

// `file` is that one. Linux decides by the privileges that the process has now,
// not by those with which it opened the file.
Result<> set_own_oom_score_adj(const UniqueFd& file, int score);

// Takes a child's steps in this very process, which keeps its session and its descriptors. It returns only if
// a step fails.
Error execute(Launch launch);

// Once a `foreground` child has ended, gives the terminal that it took back to supd's process group.
void reclaim_terminal(pid_t child);

}  // namespace supd::process
