#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/process/identity.hpp"

namespace supd::process {

// What another process may do, by the kernel's word: its user and groups, capabilities, limits, priority,
// namespaces and root directory. For a process that has one thread.
class Privileges {
public:
    // Fails unless the process runs as `user`, so that a pid which has been reused is not taken for it.
    static Result<Privileges> of(pid_t pid, uid_t user);

    uint64_t permitted() const { return permitted_; }  // its capabilities

    // Whether that process could do whatever this one can.
    bool covers_own() const;

    // Call it before a fork, since it moves only the children.
    Result<> enter_pid_namespace() const;
    // Gives this process the rest. One that is not root keeps its own groups.
    Result<> adopt() const;

private:
    Result<> find_namespaces(int proc_directory);
    Result<> enter_namespaces() const;
    void adopt_limits() const;
    Result<> adopt_credentials() const;

    Identity identity_;
    uint64_t permitted_ = 0;
    uint64_t bounding_ = 0;
    bool no_new_privileges_ = false;
    mode_t umask_ = 0;
    int nice_ = 0;
    std::vector<rlimit> limits_;  // by resource
    // These are open only where they differ from this process's own.
    UniqueFd pid_namespace_;
    std::vector<UniqueFd> namespaces_;
    UniqueFd root_;
};

}  // namespace supd::process
