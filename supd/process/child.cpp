#include "child.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>

#include "child_confinement.hpp"
#include "raw_syscall.hpp"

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

// Copies only the low descriptors out of the table that we share with the parent.
bool unshare_descriptors(ChildPlan& plan) {
    const Launch& launch = plan.launch;
    int highest = std::max(plan.cgroup_procs, launch.ruleset ? launch.ruleset->fd.get() : -1);
    for (const FdMapping& each : plan.descriptors) highest = std::max(highest, each.source);
    return succeeds(plan, Step::unshare, raw_syscall(SYS_close_range, highest + 1, ~0U, close_range_unshare));
}

bool is_target(const ChildPlan& plan, int fd) {
    const auto before = [](const FdMapping& each, int number) { return each.child < number; };
    const auto found = std::lower_bound(plan.descriptors.begin(), plan.descriptors.end(), fd, before);
    return found != plan.descriptors.end() && found->child == fd;
}

bool dup_descriptors(ChildPlan& plan) {
    for (FdMapping& each : plan.descriptors) {
        if (each.source == each.child || !is_target(plan, each.source)) continue;
        const long copy =
            raw_syscall(SYS_fcntl, each.source, F_DUPFD_CLOEXEC, plan.descriptors.back().child + 1);
        if (!succeeds(plan, Step::descriptors, copy)) return false;
        each.source = static_cast<int>(copy);
    }
    for (const FdMapping& each : plan.descriptors) {
        const long done = each.source == each.child ? raw_syscall(SYS_fcntl, each.child, F_SETFD, 0)
                                                    : raw_syscall(SYS_dup3, each.source, each.child, 0);
        if (!succeeds(plan, Step::descriptors, done)) return false;
    }
    return true;
}

void close_other_descriptors(const ChildPlan& plan) {
    for (const int fd : plan.inherited) {
        if (!is_target(plan, fd)) raw_syscall(SYS_close, fd);
    }
    if (!plan.shares_descriptors) return;
    int next = 0;
    for (const FdMapping& each : plan.descriptors) {
        if (each.child > next) raw_syscall(SYS_close_range, next, each.child - 1, 0);
        next = each.child + 1;
    }
    raw_syscall(SYS_close_range, next, ~0U, 0);
}

bool leave_parents_group(ChildPlan& plan) {
    if (plan.keeps_session) return true;
    if (!plan.launch.foreground) return succeeds(plan, Step::session, raw_syscall(SYS_setsid));
    const long parents_group = raw_syscall(SYS_getpgid, 0);
    if (!succeeds(plan, Step::session, raw_syscall(SYS_setpgid, 0, 0))) return false;
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
        pid_t group = 0;
        if (raw_syscall(SYS_ioctl, fd, TIOCGPGRP, &group) < 0 || group != parents_group) continue;
        group = static_cast<pid_t>(raw_syscall(SYS_getpid));
        raw_syscall(SYS_ioctl, fd, TIOCSPGRP, &group);
        break;
    }
    return true;
}

long set_limit(int resource, uint64_t soft, uint64_t hard) {
    const rlimit64 limit{soft, hard};
    return raw_syscall(SYS_prlimit64, 0, resource, &limit, 0);
}

bool set_limits(ChildPlan& plan) {
    const Launch& launch = plan.launch;
    // This fails under a finite hard limit, and then only SUPD_FAMILY carries the tag.
    if (launch.tag != 0) set_limit(RLIMIT_LOCKS, launch.tag, RLIM64_INFINITY);
    if (const DescriptorLimit* limit = plan.descriptor_limit)
        set_limit(RLIMIT_NOFILE, limit->soft, limit->hard);
    for (const spec::Limit& limit : launch.limits) {
        plan.failed_limit = &limit;
        if (!succeeds(plan, Step::limit, set_limit(limit.resource, limit.soft, limit.hard))) return false;
    }
    if (launch.umask) raw_syscall(SYS_umask, *launch.umask);
    return !launch.nice ||
           succeeds(plan, Step::nice, raw_syscall(SYS_setpriority, PRIO_PROCESS, 0, *launch.nice));
}

bool set_oom_score_adj(ChildPlan& plan, int score) {
    const long file = raw_syscall(SYS_openat, AT_FDCWD, own_oom_score_adj, O_WRONLY | O_CLOEXEC);
    if (!succeeds(plan, Step::oom_score_adj, file)) return false;
    std::array<char, 16> digits;
    const char* end = std::to_chars(digits.begin(), digits.end(), score).ptr;
    const long written = raw_syscall(SYS_write, file, digits.data(), end - digits.data());
    raw_syscall(SYS_close, file);
    return succeeds(plan, Step::oom_score_adj, written);
}

bool change_identity(ChildPlan& plan, const Identity& who) {
    return succeeds(plan, Step::groups, raw_syscall(SYS_setgroups, who.groups.size(), who.groups.data())) &&
           succeeds(plan, Step::groups, raw_syscall(SYS_setresgid, who.gid, who.gid, who.gid)) &&
           succeeds(plan, Step::user, raw_syscall(SYS_setresuid, who.uid, who.uid, who.uid));
}

void reset_signals(uint64_t ignored) {
    const KernelSigaction by_default;
    for (int signal = 1; signal <= last_signal; ++signal) {
        if ((ignored >> (signal - 1) & 1) != 0)
            raw_syscall(SYS_rt_sigaction, signal, &by_default, 0, sizeof ignored);
    }
    const uint64_t none = 0;
    raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, 0, sizeof none);
}

bool prepare_child(ChildPlan& plan) {
    const Launch& launch = plan.launch;
    if (plan.shares_descriptors) {
        if (!unshare_descriptors(plan)) return false;
        plan.progress->has_own_descriptors = true;
    }
    if (plan.cgroup_procs >= 0 &&
        !succeeds(plan, Step::cgroup, raw_syscall(SYS_write, plan.cgroup_procs, "0", 1)))
        return false;
    if (launch.oom_score_adj && !set_oom_score_adj(plan, *launch.oom_score_adj)) return false;
    // After the last write to a file, and before the ruleset's descriptor is replaced or closed.
    if (!forbid_new_privileges(plan) || !restrict_writing(plan)) return false;
    if (!leave_parents_group(plan) || !dup_descriptors(plan)) return false;
    if (launch.takes_terminal &&
        !succeeds(plan, Step::terminal, raw_syscall(SYS_ioctl, STDIN_FILENO, TIOCSCTTY, 0)))
        return false;
    close_other_descriptors(plan);
    // Before the change of user, who may have no right to that path. If it has gone, supd's own will do.
    if (!plan.default_directory.empty()) raw_syscall(SYS_chdir, plan.default_directory.c_str());
    if (!set_limits(plan) || !limit_capabilities(plan)) return false;
    if ((launch.identity && !change_identity(plan, *launch.identity)) || !set_capabilities(plan))
        return false;
    for (std::string& entry : plan.pid_entries) {
        std::to_chars(&entry[entry.find('=') + 1], &entry.back(), raw_syscall(SYS_getpid));
    }
    // From here on a file system can hang the child, and its stop signal should then end it.
    reset_signals(plan.ignored_signals);
    return launch.directory.empty() ||
           succeeds(plan, Step::directory, raw_syscall(SYS_chdir, launch.directory.c_str()));
}

// Returns the errno.
LIVE_AT_EXEC int execute_file(ChildPlan& plan, const char* path) {
    if (plan.launch.is_trial) {
        const long refusal = raw_syscall(SYS_faccessat, AT_FDCWD, path, X_OK);
        return static_cast<int>(refusal < 0 ? -refusal : raw_syscall(SYS_exit, 0));
    }
    const long result = raw_syscall(SYS_execve, path, &plan.argv[1], plan.envp.data());
    if (result != -ENOEXEC) return static_cast<int>(-result);
    plan.argv[0] = "/bin/sh";
    plan.argv[1] = path;
    raw_syscall(SYS_execve, plan.argv[0], plan.argv.data(), plan.envp.data());
    return ENOEXEC;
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

    const auto exists = [](const char* path) {
        return raw_syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
    };
    int error = ENOENT;
    try_candidates(plan, [&](const char* path) LIVE_AT_EXEC {
        const int exec_error = execute_file(plan, path);
        if (exec_error == ENOENT || exec_error == ENOTDIR || exec_error == ESTALE) return false;
        // Skip a directory on the PATH that this user may not enter: the program may not be in it at all.
        if (exec_error == EACCES && path != plan.program && !exists(path)) return false;
        error = exec_error;
        return error != EACCES;
    });
    plan.failed = error == ENOENT && try_candidates(plan, exists) ? Step::interpreter : Step::exec;
    plan.error = error;
    return could_not_run;
}

pid_t clone_child(ChildPlan& plan, int flags) {
    flags |= CLONE_VM | SIGCHLD | CLONE_PARENT_SETTID | (plan.shares_descriptors ? CLONE_FILES : 0);
    return ::clone(run_child, plan.stack.data() + plan.stack.size(), flags, &plan, &plan.progress->pid,
                   nullptr, &plan.is_running);
}

// The plan may be gone as soon as `is_running` is 0.
void* vfork_child(void* argument) {
    ChildPlan& plan = *static_cast<ChildPlan*>(argument);
    if (clone_child(plan, CLONE_VFORK | CLONE_CHILD_CLEARTID) > 0) return nullptr;
    plan.error = errno;
    plan.is_running = 0;
    return nullptr;
}

// Linux gives a new oom_score_adj to every process that shares the writer's memory, unless the writer is the
// child of a vfork. That holds up its caller until the exec, so a thread makes the call. Returns nothing if
// there is no thread to be had.
std::optional<pid_t> vfork_in_thread(ChildPlan& plan) {
    constexpr size_t stack_bytes = 256 * size_t{1024};
    const std::atomic_ref pid{plan.progress->pid};
    pid = 0;
    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    ::pthread_attr_setstacksize(&attributes, stack_bytes);
    ::pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread{};
    const bool has_thread = ::pthread_create(&thread, &attributes, vfork_child, &plan) == 0;
    ::pthread_attr_destroy(&attributes);
    if (!has_thread) return std::nullopt;
    while (plan.is_running != 0 && pid == 0) wait_for_exec(plan, usual_exec_time);
    if (pid != 0) return pid.load();
    errno = plan.error;
    return -1;
}

}  // namespace

pid_t start_child(ChildPlan& plan, bool waits) {
    waits = waits || !raw_syscall_spares_errno;
    plan.progress->has_own_descriptors = !plan.shares_descriptors;
    if (!waits && !plan.launch.oom_score_adj) return clone_child(plan, CLONE_CHILD_CLEARTID);
    if (const std::optional<pid_t> pid = waits ? std::nullopt : vfork_in_thread(plan)) return *pid;
    const pid_t pid = clone_child(plan, CLONE_VFORK);
    plan.is_running = 0;
    return pid;
}

void wait_for_exec(const ChildPlan& plan, Duration limit) {
    const timespec timeout{limit / 1s, (limit % 1s).count()};
    if (plan.is_running != 0) ::syscall(SYS_futex, &plan.is_running, FUTEX_WAIT, 1, &timeout);
}

void become_child(ChildPlan& plan) {
    plan.keeps_session = true;
    run_child(&plan);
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
