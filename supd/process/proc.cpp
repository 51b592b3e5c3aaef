#include "proc.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <map>
#include <set>

#include "directories.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::process {
namespace {

// Decodes the number that follows `label`, and any spaces, in `text`.
std::optional<FamilyTag> tag_after(std::string_view label, std::string_view text) {
    const size_t found = text.find(label);
    const size_t start = text.find_first_not_of(' ', found + label.size());
    if (found == std::string_view::npos || start == std::string_view::npos) return std::nullopt;
    uint64_t number = 0;
    std::from_chars(text.data() + start, text.data() + text.size(), number);
    return FamilyTag::decode(number);
}

std::vector<Process> children_from_proc(const Process& parent) {
    std::vector<pid_t> pids;
    for (const std::string& thread : list_directory(fmt::format("/proc/{}/task", parent.pid))) {
        append_pids(read_proc(parent.pid, fmt::format("task/{}/children", thread)), pids);
    }
    std::vector<Process> children;
    for (const pid_t pid : pids) {
        const std::optional<Process> child = find_process(pid);
        // A child whose parent has just exited is an orphan now, and is found among the orphans.
        if (child && child->parent == parent.pid) children.push_back(*child);
    }
    if (!children.empty() && !is_alive(parent)) children.clear();  // the parent's pid may have been reused
    return children;
}

}  // namespace

bool proc_is_ours() {
    std::array<char, 16> target{};
    return ::readlink("/proc/self", target.data(), target.size() - 1) > 0 &&
           parse_number<pid_t>(target.data()) == ::getpid();
}

std::string read_proc(pid_t pid, std::string_view file) {
    Result<std::string> text = read_file(fmt::format("/proc/{}/{}", pid, file), 16 * bounds::mib);
    return text ? std::move(*text) : std::string{};
}

std::optional<Process> find_process(pid_t pid) {
    // Fields are counted from the state, because the name before it may contain spaces and brackets.
    enum Field {
        state = 0,
        parent = 1,
        flags = 6,
        minor_faults = 7,
        major_faults = 9,
        threads = 17,
        started = 19
    };
    const std::string stat = read_proc(pid, "stat");
    const size_t name_end = stat.rfind(") ");
    if (name_end == std::string::npos) return std::nullopt;
    const std::vector<std::string_view> fields = split(std::string_view{stat}.substr(name_end + 2), ' ');
    if (fields.size() <= started) return std::nullopt;
    // A process whose first thread has ended shows as a zombie while the others run on.
    const bool dead = fields[state] == "X" || (fields[state] == "Z" && fields[threads] == "1");
    constexpr uint32_t forked_without_exec = 0x40;  // the kernel's PF_FORKNOEXEC
    return Process{pid,
                   parse_number<uint64_t>(fields[started]).value_or(0),
                   parse_number<pid_t>(fields[parent]).value_or(0),
                   dead,
                   (parse_number<uint32_t>(fields[flags]).value_or(0) & forked_without_exec) == 0,
                   parse_number<uint64_t>(fields[minor_faults]).value_or(0) +
                       parse_number<uint64_t>(fields[major_faults]).value_or(0)};
}

bool is_alive(const Process& process) {
    const std::optional<Process> now = find_process(process.pid);
    return now && now->started == process.started && !now->dead;
}

std::vector<pid_t> all_pids() {
    std::vector<pid_t> pids;
    for (const std::string& name : list_directory("/proc")) append_pids(name, pids);
    return pids;
}

std::vector<Process> all_processes() {
    std::vector<Process> processes;
    for (const pid_t pid : all_pids()) {
        if (const auto process = find_process(pid)) processes.push_back(*process);
    }
    return processes;
}

void append_pids(std::string_view separated_by_spaces, std::vector<pid_t>& pids) {
    for (const std::string_view word : split(separated_by_spaces, ' ')) {
        if (const auto pid = parse_number<pid_t>(word)) pids.push_back(*pid);
    }
}

std::vector<Process> with_descendants(const std::vector<pid_t>& roots, DescendantSearch search) {
    std::vector<Process> found;
    std::set<pid_t> seen;
    const auto add = [&](const Process& process) {
        if (!process.dead && seen.insert(process.pid).second) found.push_back(process);
    };
    for (const pid_t root : roots) {
        if (const auto process = find_process(root)) add(*process);
    }
    std::map<pid_t, std::vector<Process>> scanned;
    if (search == DescendantSearch::scan && !found.empty()) {
        for (const Process& process : all_processes()) scanned[process.parent].push_back(process);
    }
    for (size_t next = 0; next < found.size();) {
        const Process parent = found[next++];
        if (search == DescendantSearch::scan && !is_alive(parent)) continue;
        for (const Process& child :
             search == DescendantSearch::scan ? scanned[parent.pid] : children_from_proc(parent)) {
            add(child);
        }
    }
    return found;
}

void send_signals(const Process& process, std::initializer_list<int> signals) {
    // The descriptor refers to the process that had the pid when it was opened. `is_alive` then confirms that
    // this was the right one.
    const UniqueFd handle{::open(fmt::format("/proc/{}", process.pid).c_str(), O_DIRECTORY | O_CLOEXEC)};
    if (!handle || !is_alive(process)) return;
    for (const int signal : signals) {
        if (::syscall(SYS_pidfd_send_signal, handle.get(), signal, nullptr, 0) == 0 || errno == ESRCH)
            continue;
        if (is_alive(process)) ::kill(process.pid, signal);  // pidfd_send_signal is refused or missing
    }
}

std::optional<ino_t> pipe_at(pid_t pid, int fd) {
    // The link's text, since a stat would wait if it leads to a file system that hangs.
    constexpr std::string_view kind = "pipe:[";
    std::array<char, 32> text{};
    if (::readlink(fmt::format("/proc/{}/fd/{}", pid, fd).c_str(), text.data(), text.size() - 1) < 0)
        return std::nullopt;
    const std::string_view target = text.data();
    if (!target.starts_with(kind)) return std::nullopt;
    return parse_number<ino_t>(target.substr(kind.size(), target.size() - kind.size() - 1));
}

std::optional<FamilyTag> tag_in_limits(pid_t pid) {
    rlimit limit{};
    if (::prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) == 0) return FamilyTag::decode(limit.rlim_cur);
    return tag_after("Max file locks", read_proc(pid, "limits"));  // any user may read this file
}

std::optional<FamilyTag> tag_in_environment(pid_t pid) {
    return tag_after('\0' + std::string{tag_variable} + '=', '\0' + read_proc(pid, "environ"));
}

}  // namespace supd::process
