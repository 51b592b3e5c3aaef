#include "supd/process/limits.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>

#include "own_cgroup.hpp"
#include "supd/base/result.hpp"
#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::process {
namespace {

constexpr size_t own_descriptors = 36;
constexpr size_t own_processes = 3;  // the keeper, the daemon, and a thread or a parser

rlimit limit_on(int resource) {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    ::getrlimit(resource, &limit);
    return limit;
}

}  // namespace

DescriptorLimit raise_descriptor_limit() {
    const rlimit original = limit_on(RLIMIT_NOFILE);
    const rlimit raised{original.rlim_max, original.rlim_max};
    if (original.rlim_cur != raised.rlim_cur) ::setrlimit(RLIMIT_NOFILE, &raised);
    return {original.rlim_cur, original.rlim_max};
}

void grow_descriptor_table(size_t count) {
    const rlim_t highest = std::min<rlim_t>(count + own_descriptors, limit_on(RLIMIT_NOFILE).rlim_cur - 1);
    const UniqueFd high{::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, static_cast<int>(highest))};
}

std::vector<std::string> limit_warnings(size_t workers, size_t descriptors) {
    std::vector<std::string> shortfalls;
    const auto check = [&](int resource, size_t needed, const char* what, char flag, const char* name) {
        const rlim_t allowed = limit_on(resource).rlim_cur;
        if (allowed >= needed) return;
        shortfalls.push_back(fmt::format(
            "the limit on {} is {}, and a tree of {} needs {}; raise it with `ulimit -{} {}`, or your "
            "container's or service's {} setting",
            what, allowed, count_of(workers, "worker"), needed, flag, needed, name));
    };
    check(RLIMIT_NOFILE, descriptors + own_descriptors, "open files", 'n', "nofile");
    if (::getuid() != 0) check(RLIMIT_NPROC, workers + own_processes, "processes", 'u', "nproc");
    if (const std::optional<size_t> allowed = cgroup_process_limit();
        allowed && *allowed < workers + own_processes) {
        shortfalls.push_back(fmt::format(
            "the limit on processes in supd's cgroup is {}, and a tree of {} needs {}; raise pids.max, "
            "which is a container's pids limit or a service's TasksMax",
            *allowed, count_of(workers, "worker"), workers + own_processes));
    }
    return shortfalls;
}

}  // namespace supd::process
