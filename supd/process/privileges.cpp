#include "supd/process/privileges.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "proc.hpp"
#include "supd/base/capabilities.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

constexpr int capability_bits = 64;

// The numbers on one line of /proc/PID/status.
std::vector<uint64_t> status_numbers(std::string_view status, std::string_view label, int base = 10) {
    std::vector<uint64_t> numbers;
    for (const std::string_view line : split(status, '\n')) {
        if (!line.starts_with(label)) continue;
        for (const std::string_view word :
             split(trim(line.substr(label.size())), label == "Groups:" ? ' ' : '\t')) {
            if (const auto number = parse_number<uint64_t>(word, base)) numbers.push_back(*number);
        }
    }
    return numbers;
}

uint64_t status_number(std::string_view status, std::string_view label, int base) {
    const std::vector<uint64_t> numbers = status_numbers(status, label, base);
    return numbers.empty() ? 0 : numbers.front();
}

// /proc/PID/limits has a heading, and then a line for each resource, in columns of fixed width.
std::vector<rlimit> limits_in(std::string_view table) {
    constexpr size_t soft_column = 26;
    constexpr size_t width = 21;
    std::vector<rlimit> limits;
    for (const std::string_view line : split(table.substr(table.find('\n') + 1), '\n')) {
        if (line.size() < soft_column + width) break;
        const auto amount = [&](size_t column) {
            return parse_number<rlim_t>(trim(line.substr(column, width))).value_or(RLIM_INFINITY);
        };
        limits.push_back({amount(soft_column), amount(soft_column + width)});
    }
    return limits;
}

// Opens an entry of another process in /proc, if it is not the same file as `own`. Root cannot open those of
// another user from inside a container, and then the two share that container.
UniqueFd open_if_different(int proc_directory, const std::string& entry, const std::string& own) {
    UniqueFd fd{::openat(proc_directory, entry.c_str(), O_RDONLY | O_CLOEXEC)};
    struct stat theirs {};
    struct stat ours {};
    const bool is_same = fd && ::fstat(fd.get(), &theirs) == 0 && ::stat(own.c_str(), &ours) == 0 &&
                         theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
    return is_same ? UniqueFd{} : std::move(fd);
}

Result<> enter_namespace(const UniqueFd& space) {
    if (::setns(space.get(), 0) == 0) return {};
    return errno_error("cannot enter the container of supd, which only root can; run supctl inside it");
}

}  // namespace

Result<Privileges> Privileges::of(pid_t pid, uid_t user) {
    if (pid <= 0 || !proc_is_ours()) {
        return failure(
            "cannot see supd's process in /proc, and so cannot tell what it may do; run supctl in supd's "
            "container");
    }
    const UniqueFd directory{::open(fmt::format("/proc/{}", pid).c_str(), O_PATH | O_CLOEXEC)};
    const std::string status = read_proc(pid, "status");
    // The effective IDs come second.
    const std::vector<uint64_t> uids = status_numbers(status, "Uid:");
    const std::vector<uint64_t> gids = status_numbers(status, "Gid:");
    Privileges found;
    found.limits_ = limits_in(read_proc(pid, "limits"));
    found.nice_ = ::getpriority(PRIO_PROCESS, static_cast<id_t>(pid));
    if (const Result<> usable = found.find_namespaces(directory.get()); !usable) return usable.error();
    // The directory is of no use once its process has gone, so all of this has come from one process.
    if (::faccessat(directory.get(), "status", F_OK, 0) < 0 || uids.size() < 2 || gids.size() < 2 ||
        uids[1] != user)
        return failure("the process that answered for supd has gone, or has changed its user; try again");
    found.identity_ = {user, static_cast<gid_t>(gids[1])};
    for (const uint64_t group : status_numbers(status, "Groups:"))
        found.identity_.groups.push_back(static_cast<gid_t>(group));
    found.permitted_ = status_number(status, "CapPrm:", 16);
    // Root gets all of its bounding set back when it executes a program.
    found.bounding_ = user == 0 ? found.permitted_ : status_number(status, "CapBnd:", 16);
    found.no_new_privileges_ = status_number(status, "NoNewPrivs:", 10) != 0;
    found.umask_ = static_cast<mode_t>(status_number(status, "Umask:", 8));
    return found;
}

Result<> Privileges::find_namespaces(int proc_directory) {
    const auto open_namespace = [&](const std::string& kind) {
        return open_if_different(proc_directory, "ns/" + kind, "/proc/self/ns/" + kind);
    };
    if (open_namespace("user"))
        return failure(
            "supd runs in another user namespace; run supctl in its container, as with podman exec");
    pid_namespace_ = open_namespace("pid");
    for (const char* kind : {"cgroup", "ipc", "uts", "net", "mnt"}) {
        if (UniqueFd space = open_namespace(kind)) namespaces_.push_back(std::move(space));
    }
    // Entering a mount namespace changes the root directory, so then it is needed even if it is the same now.
    root_ = namespaces_.empty() ? open_if_different(proc_directory, "root", "/")
                                : UniqueFd{::openat(proc_directory, "root", O_RDONLY | O_CLOEXEC)};
    return {};
}

bool Privileges::covers_own() const {
    const uint64_t own = status_number(read_proc(::getpid(), "status"), "CapPrm:", 16);
    return identity_.uid == ::geteuid() && (own & ~permitted_) == 0 && !pid_namespace_ &&
           namespaces_.empty() && !root_;
}

Result<> Privileges::enter_pid_namespace() const {
    return pid_namespace_ ? enter_namespace(pid_namespace_) : Result<>{};
}

Result<> Privileges::enter_namespaces() const {
    for (const UniqueFd& space : namespaces_) {
        if (Result<> entered = enter_namespace(space); !entered) return entered;
    }
    if (root_ && (::fchdir(root_.get()) < 0 || ::chroot(".") < 0))
        return errno_error("cannot enter the root directory of supd");
    return {};
}

// Where this process may not have as much, it keeps what it has.
void Privileges::adopt_limits() const {
    for (size_t index = 0; index < limits_.size(); ++index) {
        const auto resource = static_cast<__rlimit_resource>(index);
        // That limit marks the family which this process belongs to, if a worker has started it.
        if (resource == RLIMIT_LOCKS || ::setrlimit(resource, &limits_[index]) == 0) continue;
        rlimit own{};
        ::getrlimit(resource, &own);
        own.rlim_cur = std::min(limits_[index].rlim_cur, own.rlim_max);
        ::setrlimit(resource, &own);
    }
    ::setpriority(PRIO_PROCESS, 0, nice_);
    ::umask(umask_);
}

Result<> Privileges::adopt_credentials() const {
    for (int bit = 0; bit < capability_bits; ++bit) {
        if ((bounding_ >> bit & 1U) == 0 && ::prctl(PR_CAPBSET_READ, bit) == 1 &&
            ::prctl(PR_CAPBSET_DROP, bit) < 0)
            return errno_error("cannot drop the capabilities that supd lacks");
    }
    const auto& [uid, gid, groups] = identity_;
    std::vector<gid_t> own_groups(static_cast<size_t>(::getgroups(0, nullptr)));
    const bool has_the_groups =
        ::getgroups(static_cast<int>(own_groups.size()), own_groups.data()) >= 0 && own_groups == groups;
    // A supd that is not root may have capabilities too, for a worker's `capabilities` to pass on.
    ::prctl(PR_SET_KEEPCAPS, uid != 0 && permitted_ != 0 ? 1 : 0);
    if ((!has_the_groups && ::setgroups(groups.size(), groups.data()) < 0) ||
        ::setresgid(gid, gid, gid) < 0 || ::setresuid(uid, uid, uid) < 0) {
        return errno_error("cannot change to uid {}, which is supd's", uid);
    }
    return {};
}

Result<> Privileges::adopt() const {
    if (Result<> entered = enter_namespaces(); !entered) return entered;
    adopt_limits();
    if (::geteuid() == 0 || ::geteuid() != identity_.uid) {
        if (Result<> changed = adopt_credentials(); !changed) return changed;
    }
    if (no_new_privileges_ && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return errno_error("cannot give up new privileges, as supd has");
    return keep_only_capabilities(permitted_);
}

}  // namespace supd::process
