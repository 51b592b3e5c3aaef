#include "supd/process/leftovers.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "poll_until.hpp"
#include "proc.hpp"
#include "supd/base/result.hpp"
#include "supd/loop/loop.hpp"

namespace supd::process {
namespace {

// Returns true if the chain of parents cannot be read, so that a doubtful process is left alone.
bool descends_from(Process process, pid_t ancestor) {
    while (process.parent != ancestor && process.parent > 1) {
        const std::optional<Process> parent = find_process(process.parent);
        if (!parent) return true;
        process = *parent;
    }
    return process.parent == ancestor;
}

// A living supd adopts its orphans. So if the process that has `daemon_pid` is not an ancestor of `tagged`,
// the pid has been reused, and that supd is dead.
bool has_outlived_its_daemon(pid_t tagged, pid_t daemon_pid) {
    const std::optional<Process> process = find_process(tagged);
    const std::optional<Process> supd = find_process(daemon_pid);
    // /proc may hide another user's processes.
    if (!supd) return ::kill(daemon_pid, 0) < 0 && errno == ESRCH;
    return process &&
           (supd->dead || supd->started > process->started || !descends_from(*process, daemon_pid));
}

std::vector<pid_t> tagged_leftovers(const DaemonId& self, SearchDepth depth) {
    rlimit locks{};
    const bool limits_carry_tags = ::getrlimit(RLIMIT_LOCKS, &locks) == 0 && locks.rlim_max == RLIM_INFINITY;
    std::vector<pid_t> tagged;
    for (const pid_t pid : all_pids()) {
        std::optional<FamilyTag> tag = limits_carry_tags ? tag_in_limits(pid) : std::nullopt;
        if (!tag && (!limits_carry_tags || depth == SearchDepth::thorough)) tag = tag_in_environment(pid);
        if (!tag || tag->daemon_id.socket_hash != self.socket_hash) continue;
        if (tag->daemon_id.pid == self.pid || has_outlived_its_daemon(pid, tag->daemon_id.pid))
            tagged.push_back(pid);
    }
    // Spare our own ancestors: a leftover may have started us, as with a login through a supervised sshd.
    for (auto ancestor = tagged.empty() ? std::nullopt : find_process(::getpid()); ancestor;
         ancestor = find_process(ancestor->parent)) {
        std::erase(tagged, ancestor->pid);
    }
    return tagged;
}

// Signals what `find_roots` gives, and all below that, until nothing is left: TERM, and KILL after `grace`.
// Returns how many processes there were.
size_t terminate(const std::function<std::vector<pid_t>()>& find_roots, Duration grace) {
    std::set<std::pair<pid_t, uint64_t>> seen;
    std::vector<Process> remaining;
    const auto find_remaining = [&] {
        std::vector<pid_t> roots = find_roots();
        std::erase_if(remaining, [](const Process& process) { return !is_alive(process); });
        for (const Process& process : remaining) roots.push_back(process.pid);
        remaining = with_descendants(roots, DescendantSearch::scan);
        return !remaining.empty();
    };
    const auto all_gone = [&] {
        while (!remaining.empty() && !is_alive(remaining.back())) remaining.pop_back();
        return remaining.empty();
    };
    constexpr Duration wait_after_kill = 2s;
    for (const auto& [signal, wait] : {std::pair{SIGTERM, grace}, std::pair{SIGKILL, wait_after_kill}}) {
        const Time deadline = after(loop::now(), wait);
        do {
            if (!find_remaining()) return seen.size();
            for (const Process& process : remaining) {
                seen.emplace(process.pid, process.started);
                send_signals(process, {signal, SIGCONT});
            }
        } while (poll_until(deadline, all_gone) && loop::now() < deadline);
    }
    return seen.size();
}

bool can_have_leftovers(const DaemonId& self) {
    return self.pid != 1 && self.socket_hash != 0 && proc_is_ours();
}

// Anyone can forge a tag, and another user's must not keep supd from starting.
bool is_own_daemon(pid_t pid) {
    const std::optional<FamilyTag> tag = tag_in_limits(pid);
    const std::string status = tag && tag->slot == daemon_slot ? read_proc(pid, "status") : "";
    return status.find(fmt::format("\nUid:\t{}\t", ::getuid())) != std::string::npos;
}

}  // namespace

size_t kill_leftovers(const DaemonId& self, SearchDepth depth, Duration grace) {
    return can_have_leftovers(self) ? terminate([&] { return tagged_leftovers(self, depth); }, grace) : 0;
}

void tag_as_daemon(const DaemonId& self) {
    const rlimit tag{FamilyTag{self, daemon_slot}.encode(), RLIM_INFINITY};
    ::setrlimit(RLIMIT_LOCKS, &tag);
}

bool wait_for_earlier_daemon(const DaemonId& self, const std::function<void(pid_t)>& on_wait,
                             const std::function<bool()>& gives_up) {
    if (!can_have_leftovers(self)) return false;
    bool found = false;
    for (const pid_t pid : tagged_leftovers(self, SearchDepth::quick)) {
        const std::optional<Process> daemon = is_own_daemon(pid) ? find_process(pid) : std::nullopt;
        if (!daemon || daemon->dead) continue;
        if (!std::exchange(found, true)) on_wait(pid);
        send_signals(*daemon, {SIGCONT});
        poll_until(never, [&] { return !is_alive(*daemon) || gives_up(); });
    }
    return found;
}

void terminate_descendants(Duration grace) {
    const auto own_children = [] {
        std::vector<pid_t> children;
        for (const Process& process : all_processes()) {
            if (process.parent == ::getpid()) children.push_back(process.pid);
        }
        return children;
    };
    if (proc_is_ours()) terminate(own_children, grace);
}

bool has_exited(pid_t pid) {
    if (::kill(pid, 0) < 0 && errno == ESRCH) return true;
    const std::optional<Process> process = proc_is_ours() ? find_process(pid) : std::nullopt;
    return process ? process->dead : ::kill(pid, 0) < 0 && errno == ESRCH;
}

bool may_be_before_exec(pid_t pid) {
    const std::optional<Process> process = proc_is_ours() ? find_process(pid) : std::nullopt;
    return process ? !process->has_executed : ::kill(pid, 0) < 0 && errno == ESRCH;
}

}  // namespace supd::process
