#include "supd/process/memory_use.hpp"

#include <sys/fsuid.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "own_cgroup.hpp"
#include "proc.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

// From a line such as "RssAnon:\t  120 kB".
std::optional<uint64_t> number_after(std::string_view name, std::string_view text) {
    const size_t found = text.find(fmt::format("\n{}:", name));
    if (found == std::string_view::npos) return std::nullopt;
    const std::string_view rest = trim(text.substr(found + name.size() + 2));
    return parse_number<uint64_t>(rest.substr(0, rest.find_first_of(" \t\n")));
}

struct Resident {
    uint64_t own = 0;  // after a fork, the parent and the child both show all of it
    uint64_t shared = 0;
};

// gVisor gives only VmRSS.
Resident resident_of(std::string_view status) {
    const uint64_t own = number_after("RssAnon", status).value_or(number_after("VmRSS", status).value_or(0));
    return {(own + number_after("VmSwap", status).value_or(0)) * bounds::kib,
            number_after("RssShmem", status).value_or(0) * bounds::kib};
}

// Each page is divided among the processes that share it. Root lacks CAP_SYS_PTRACE in a container, and may
// then read this file only as the process's user.
std::optional<uint64_t> proportional_size(pid_t pid, std::string_view status, bool may_change_user) {
    std::string rollup = read_proc(pid, "smaps_rollup");
    if (rollup.empty() && may_change_user) {
        ::setfsgid(static_cast<gid_t>(number_after("Gid", status).value_or(0)));
        ::setfsuid(static_cast<uid_t>(number_after("Uid", status).value_or(0)));
        rollup = read_proc(pid, "smaps_rollup");
        ::setfsuid(::geteuid());
        ::setfsgid(::getegid());
    }
    const std::optional<uint64_t> own = number_after("Pss_Anon", rollup);
    if (!own) return std::nullopt;
    return (*own + number_after("Pss_Shmem", rollup).value_or(0) +
            number_after("SwapPss", rollup).value_or(0)) *
           bounds::kib;
}

// A forked process gets a page of its own only by a fault. A fault can also give it a huge page, but that
// shows as growth beyond its parent.
uint64_t added_since_fork(const Process& process, uint64_t own, uint64_t parents) {
    const uint64_t by_faults = process.faults * static_cast<uint64_t>(::getpagesize());
    return std::max(std::min(own, by_faults), own - std::min(own, parents));
}

}  // namespace

uint64_t memory_at_most(const std::vector<pid_t>& pids) {
    uint64_t bytes = 0;
    for (const pid_t pid : pids) {
        const Resident resident = resident_of(read_proc(pid, "status"));
        bytes += resident.own + resident.shared;
    }
    return bytes;
}

uint64_t memory_used(const std::vector<pid_t>& pids, bool may_change_user) {
    struct Member {
        Resident resident;
        std::optional<uint64_t> proportional;
        uint64_t counted = 0;
    };
    std::map<pid_t, Member> members;
    for (const pid_t pid : pids) {
        const std::string status = read_proc(pid, "status");
        const std::optional<uint64_t> proportional = proportional_size(pid, status, may_change_user);
        members[pid] = {resident_of(status), proportional, proportional.value_or(0)};
    }
    // The rest is an estimate for those that supd may not read, as after a change of user with no exec.
    uint64_t bytes = 0;
    for (auto& [pid, member] : members) {
        const std::optional<Process> process = member.proportional ? std::nullopt : find_process(pid);
        if (!process) continue;
        bytes = std::max(bytes, member.resident.shared);
        member.counted = member.resident.own;
        const auto parent = members.find(process->parent);
        if (process->has_executed || parent == members.end()) continue;
        Member& above = parent->second;
        member.counted = added_since_fork(*process, member.resident.own, above.resident.own);
        if (above.proportional) above.counted = std::max(above.counted, above.resident.own);
    }
    for (const auto& [pid, member] : members) bytes += member.counted;
    return bytes;
}

bool any_outside_cgroup(const std::vector<pid_t>& pids, std::string_view part) {
    return std::ranges::any_of(pids, [&](pid_t pid) {
        const std::string path = cgroup_of(pid);
        return !path.empty() && (path + '/').find(part) == std::string::npos;
    });
}

}  // namespace supd::process
