#include "child.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>

// A frame that exec never returns from would leave AddressSanitizer's poison on the parent's stack.
#define LIVE_AT_EXEC __attribute__((no_sanitize("address")))

namespace supd::process {
namespace {

constexpr int last_signal = 64;
constexpr unsigned close_range_unshare = 1U << 1;

// The kernel's struct sigaction. glibc's sigaction() hides signals 32 and 33, and its posix_spawn leaves them
// ignored.
struct KernelSigaction {
    void (*handler)(int) = SIG_DFL;
    std::array<uint64_t, 3> rest{};
};

bool fail(ChildPlan& plan, Step step) {
    plan.failed = step;
    plan.error = errno;
    return false;
}

// Copies only the low descriptors out of the table that we share with the parent.
bool unshare_descriptors(ChildPlan& plan) {
    int highest = 0;
    for (const FdMapping& each : plan.descriptors) highest = std::max(highest, each.source);
    return ::syscall(SYS_close_range, highest + 1, ~0U, close_range_unshare) == 0 ||
           fail(plan, Step::unshare);
}

bool is_target(const ChildPlan& plan, int fd) {
    const auto before = [](const FdMapping& each, int number) { return each.child < number; };
    const auto found = std::lower_bound(plan.descriptors.begin(), plan.descriptors.end(), fd, before);
    return found != plan.descriptors.end() && found->child == fd;
}

bool dup_descriptors(ChildPlan& plan) {
    for (FdMapping& each : plan.descriptors) {
        if (each.source == each.child || !is_target(plan, each.source)) continue;
        each.source = ::fcntl(each.source, F_DUPFD_CLOEXEC, plan.descriptors.back().child + 1);
        if (each.source < 0) return fail(plan, Step::descriptors);
    }
    for (const FdMapping& each : plan.descriptors) {
        const int done =
            each.source == each.child ? ::fcntl(each.child, F_SETFD, 0) : ::dup2(each.source, each.child);
        if (done < 0) return fail(plan, Step::descriptors);
    }
    return true;
}

void close_other_descriptors(const ChildPlan& plan) {
    for (const int fd : plan.inherited) {
        if (!is_target(plan, fd)) ::close(fd);
    }
    if (!plan.shares_descriptors) return;
    int next = 0;
    for (const FdMapping& each : plan.descriptors) {
        if (each.child > next) ::syscall(SYS_close_range, next, each.child - 1, 0);
        next = each.child + 1;
    }
    ::syscall(SYS_close_range, next, ~0U, 0);
}

bool leave_parents_group(ChildPlan& plan) {
    if (!plan.launch.foreground) return ::setsid() >= 0 || fail(plan, Step::session);
    const pid_t parents_group = ::getpgrp();
    if (::setpgid(0, 0) < 0) return fail(plan, Step::session);
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
        if (::tcgetpgrp(fd) != parents_group) continue;
        ::tcsetpgrp(fd, ::getpid());
        break;
    }
    return true;
}

bool set_limit(int resource, uint64_t soft, uint64_t hard) {
    const rlimit limit{soft, hard};
    return ::setrlimit(resource, &limit) == 0;
}

bool set_limits(ChildPlan& plan) {
    const Launch& launch = plan.launch;
    // This fails under a finite hard limit, and then only SUPD_FAMILY carries the tag.
    if (launch.tag != 0) set_limit(RLIMIT_LOCKS, launch.tag, RLIM_INFINITY);
    if (const DescriptorLimit* limit = plan.descriptor_limit) {
        set_limit(RLIMIT_NOFILE, limit->soft, limit->hard);
    }
    for (const spec::Limit& limit : launch.limits) {
        plan.failed_limit = &limit;
        if (!set_limit(limit.resource, limit.soft, limit.hard)) return fail(plan, Step::limit);
    }
    if (launch.umask) ::umask(*launch.umask);
    return !launch.nice || ::setpriority(PRIO_PROCESS, 0, *launch.nice) == 0 || fail(plan, Step::nice);
}

// Uses raw system calls, because glibc's wrappers would try to change every thread of the parent too.
bool change_identity(ChildPlan& plan, const Identity& identity) {
    if (::syscall(SYS_setgroups, identity.groups.size(), identity.groups.data()) < 0 ||
        ::syscall(SYS_setresgid, identity.gid, identity.gid, identity.gid) < 0) {
        return fail(plan, Step::groups);
    }
    return ::syscall(SYS_setresuid, identity.uid, identity.uid, identity.uid) == 0 || fail(plan, Step::user);
}

void reset_signals(uint64_t ignored) {
    const KernelSigaction by_default;
    for (int signal = 1; signal <= last_signal; ++signal) {
        if ((ignored >> (signal - 1) & 1) == 0) continue;
        ::syscall(SYS_rt_sigaction, signal, &by_default, nullptr, sizeof ignored);
    }
    const uint64_t none = 0;
    ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, nullptr, sizeof none);
}

bool prepare_child(ChildPlan& plan) {
    const Launch& launch = plan.launch;
    if (launch.cgroup_procs >= 0 && ::write(launch.cgroup_procs, "0", 1) < 0) return fail(plan, Step::cgroup);
    if (plan.shares_descriptors && !unshare_descriptors(plan)) return false;
    if (!leave_parents_group(plan) || !dup_descriptors(plan)) return false;
    close_other_descriptors(plan);
    if (!set_limits(plan) || (launch.identity && !change_identity(plan, *launch.identity))) return false;
    if (!launch.directory.empty() && ::chdir(launch.directory.c_str()) < 0) {
        return fail(plan, Step::directory);
    }
    // Set after the change of user, which clears the parent-death signal.
    if (launch.parent_death_signal != 0) {
        ::prctl(PR_SET_PDEATHSIG, launch.parent_death_signal);
        if (::getppid() != plan.parent) return fail(plan, Step::parent);
    }
    for (std::string& entry : plan.pid_entries) {
        std::to_chars(&entry[entry.find('=') + 1], &entry.back(), ::getpid());
    }
    reset_signals(plan.ignored_signals);
    return true;
}

LIVE_AT_EXEC void execute_file(ChildPlan& plan, const char* path) {
    const auto* envp = const_cast<char* const*>(plan.envp.data());
    ::execve(path, const_cast<char* const*>(&plan.argv[1]), envp);
    if (errno != ENOEXEC) return;
    plan.argv[0] = "/bin/sh";
    plan.argv[1] = path;
    ::execve(plan.argv[0], const_cast<char* const*>(plan.argv.data()), envp);
    errno = ENOEXEC;
}

// Calls `attempt` for each file that the program's name may stand for, until it returns true.
template <typename Attempt>
LIVE_AT_EXEC bool try_candidates(const ChildPlan& plan, const Attempt& attempt) {
    const std::string_view name = plan.program;
    if (name.empty() || name.find('/') != std::string_view::npos) return attempt(plan.program);
    std::array<char, PATH_MAX> path;
    for (size_t start = 0; start <= plan.search_path.size();) {
        const size_t end = std::min(plan.search_path.find(':', start), plan.search_path.size());
        const std::string_view directory = end == start ? "." : plan.search_path.substr(start, end - start);
        start = end + 1;
        if (directory.size() + name.size() + 2 > path.size()) continue;
        char* next = path.data() + directory.copy(path.data(), directory.size());
        *next++ = '/';
        next[name.copy(next, name.size())] = '\0';
        if (attempt(path.data())) return true;
    }
    return false;
}

LIVE_AT_EXEC int run_child(void* argument) {
    constexpr int could_not_run = 127;
    ChildPlan& plan = *static_cast<ChildPlan*>(argument);
    if (!prepare_child(plan)) return could_not_run;

    const auto exists = [](const char* path) { return ::access(path, F_OK) == 0; };
    int error = ENOENT;
    try_candidates(plan, [&](const char* path) LIVE_AT_EXEC {
        execute_file(plan, path);
        if (errno == ENOENT || errno == ENOTDIR || errno == ESTALE) return false;
        const int exec_error = errno;
        // Skip a directory on the PATH that this user may not enter: the program may not be in it at all.
        if (exec_error == EACCES && path != plan.program && !exists(path)) return false;
        error = exec_error;
        return error != EACCES;
    });
    plan.failed = error == ENOENT && try_candidates(plan, exists) ? Step::interpreter : Step::exec;
    plan.error = error;
    return could_not_run;
}

}  // namespace

pid_t start_child(ChildPlan& plan) {
    // Only the pages that the child touches cost memory. The dynamic linker's symbol resolver needs the most
    // stack.
    alignas(16) std::array<char, 32 * 1024> stack;
    const int flags = CLONE_VM | CLONE_VFORK | SIGCHLD | (plan.shares_descriptors ? CLONE_FILES : 0);
    return ::clone(run_child, stack.data() + stack.size(), flags, &plan);
}

uint64_t find_ignored_signals() {
    uint64_t ignored = 0;
    for (int signal = 1; signal <= last_signal; ++signal) {
        KernelSigaction action;
        ::syscall(SYS_rt_sigaction, signal, nullptr, &action, sizeof ignored);
        if (action.handler == SIG_IGN) ignored |= uint64_t{1} << (signal - 1);
    }
    return ignored;
}

}  // namespace supd::process
