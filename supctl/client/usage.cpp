#include "supctl/client/usage.hpp"

#include <unistd.h>

#include <filesystem>
#include <unordered_set>

#include "supctl/client/json.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "supd/protocol/socket.hpp"

namespace supctl {
namespace {

struct Process {
    pid_t parent = 0;
    pid_t session = 0;
    uint64_t ticks = 0;  // its own, and those of the children that it has reaped
    uint64_t pages = 0;
};

using Processes = std::unordered_map<pid_t, Process>;

std::string read_proc(pid_t pid, std::string_view file) {
    const auto text = read_file(fmt::format("/proc/{}/{}", pid, file), 16 * bounds::kib);
    return text ? *text : "";
}

std::optional<Process> read_process(pid_t pid) {
    const std::string stat = read_proc(pid, "stat");
    const size_t after_name = stat.rfind(") ");
    if (after_name == std::string::npos) return std::nullopt;
    const auto words = split(std::string_view{stat}.substr(after_name + 2), ' ');
    // Numbered as in proc(5).
    const auto field = [&](size_t number) {
        return number - 3 < words.size() ? parse_number<uint64_t>(words[number - 3]).value_or(0) : 0;
    };
    return Process{static_cast<pid_t>(field(4)), static_cast<pid_t>(field(6)),
                   field(14) + field(15) + field(16) + field(17), field(24)};
}

Processes read_processes() {
    Processes processes;
    std::error_code no_proc;
    for (const auto& entry : std::filesystem::directory_iterator{"/proc", no_proc}) {
        const auto pid = parse_number<pid_t>(entry.path().filename().native());
        if (!pid) continue;
        if (const auto process = read_process(*pid)) processes[*pid] = *process;
    }
    return processes;
}

// The tag that every process of a worker's family inherits: see supd/process/family_tag.hpp.
std::optional<uint64_t> family_tag_of(pid_t pid) {
    constexpr std::string_view title = "Max file locks";
    const std::string limits = read_proc(pid, "limits");
    const size_t row = limits.find(title);
    if (row == std::string::npos) return std::nullopt;
    const std::string_view values = trim(std::string_view{limits}.substr(row + title.size()));
    return parse_number<uint64_t>(values.substr(0, values.find(' ')));
}

class Families {
public:
    Families(const Tree& tree, const Processes& processes) : processes_(processes) {
        for (const Node& node : tree) {
            const auto leader = processes.find(static_cast<pid_t>(node.pid));
            if (leader == processes.end()) continue;
            leaders_.insert(leader->first);
            // Orphans fall to the keeper. It is a worker's parent after a recovery, and else its grandparent.
            const pid_t parent = leader->second.parent;
            reapers_.insert(parent);
            if (processes.contains(parent)) reapers_.insert(processes.at(parent).parent);
        }
    }

    // The main process of the family that `pid` is in, or 0.
    pid_t leader_of(pid_t pid) {
        // Bounded, because pids that were reused while /proc was read could form a ring.
        for (size_t steps = 0; steps < processes_.size() && processes_.contains(pid); ++steps) {
            const Process& process = processes_.at(pid);
            if (leaders_.contains(pid)) return pid;
            if (leaders_.contains(process.session)) return process.session;
            if (reapers_.contains(process.parent)) return leader_of_orphan(pid);
            pid = process.parent;
        }
        return 0;
    }

private:
    pid_t leader_of_orphan(pid_t pid) {
        const auto tag = family_tag_of(pid);
        if (!tag) return 0;
        if (leader_by_tag_.empty()) {
            for (const pid_t leader : leaders_) leader_by_tag_[family_tag_of(leader).value_or(0)] = leader;
        }
        return leader_by_tag_[*tag];
    }

    const Processes& processes_;
    std::unordered_set<pid_t> leaders_;
    std::unordered_set<pid_t> reapers_;
    std::unordered_map<uint64_t, pid_t> leader_by_tag_;
};

}  // namespace

std::vector<std::optional<Usage>> UsageMeter::measure(const Tree& tree) {
    const Processes processes = read_processes();
    Families families{tree, processes};
    Processes totals;
    for (const auto& [pid, process] : processes) {
        Process& total = totals[families.leader_of(pid)];
        total.ticks += process.ticks;
        total.pages += process.pages;
    }
    totals.erase(0);

    const Time now = std::chrono::steady_clock::now();
    const double ticks_passed =
        seconds(now - std::exchange(measured_, now)) * static_cast<double>(::sysconf(_SC_CLK_TCK));
    const auto earlier_ticks = std::exchange(ticks_, {});
    std::vector<std::optional<Usage>> usages(tree.size());
    for (size_t i = 0; i < tree.size(); ++i) {
        const auto family = totals.find(static_cast<pid_t>(tree[i].pid));
        if (family == totals.end()) continue;
        const auto& [leader, total] = *family;
        ticks_[leader] = total.ticks;
        const auto earlier = earlier_ticks.find(leader);
        const bool has_run = earlier != earlier_ticks.end() && earlier->second < total.ticks;
        const double cpu = has_run ? static_cast<double>(total.ticks - earlier->second) / ticks_passed : 0;
        const Duration cpu_time = Duration{1s} / ::sysconf(_SC_CLK_TCK) * static_cast<int64_t>(total.ticks);
        for (size_t node = i;; node = tree[node].parent) {
            const Usage so_far = usages[node].value_or(Usage{});
            usages[node] = Usage{so_far.cpu + cpu, so_far.memory + total.pages * ::getpagesize(),
                                 so_far.cpu_time + cpu_time};
            if (node == 0) break;
        }
    }
    return usages;
}

bool shares_pids_with(const Daemon& daemon) {
    const auto identity = daemon.ask({request::Ping{}});
    const auto connection = protocol::connect_to(daemon.socket);
    if (!identity || !connection) return false;
    const auto peer = protocol::peer_of(connection->get());
    return peer && std::to_string(peer->pid) == Json{*identity}["pid"].text();
}

Result<> add_usage(const Daemon& daemon, Tree& tree) {
    if (!shares_pids_with(daemon) || !read_process(::getpid()))
        return failure(
            "cannot measure usage, as /proc here does not show supd's processes; run supctl in its "
            "container");
    const std::vector<std::optional<Usage>> usages = UsageMeter{}.measure(tree);
    for (size_t i = 0; i < tree.size(); ++i) {
        const std::optional<Usage>& usage = usages[i];
        if (!usage) continue;
        tree[i].memory_bytes = usage->memory;
        tree[i].cpu_time = usage->cpu_time;
    }
    return {};
}

}  // namespace supctl
