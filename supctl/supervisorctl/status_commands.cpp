// The commands that show processes: status and pid.

#include <algorithm>
#include <array>
#include <ctime>

#include "commands.hpp"
#include "program_file.hpp"
#include "supd/base/text.hpp"

namespace supctl::supervisorctl {
namespace {

using std::chrono::floor;

// As "1 day, 2:03:04". supervisord counts from the spawn, and takes both times in whole seconds.
std::string uptime_text(Duration since_spawn) {
    const auto now = std::chrono::system_clock::now();
    const std::chrono::seconds uptime =
        floor<std::chrono::seconds>(now) - floor<std::chrono::seconds>(now - since_spawn);
    const auto days = uptime / 24h;
    const std::string time =
        fmt::format("{}:{:02}:{:02}", uptime / 1h % 24, uptime / 1min % 60, uptime / 1s % 60);
    return days == 0 ? time : fmt::format("{} day{}, {}", days, days == 1 ? "" : "s", time);
}

std::string date_text(Duration since_epoch) {
    const time_t time = since_epoch / 1s;
    std::tm local{};
    ::localtime_r(&time, &local);
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%b %d %I:%M %p", &local)};
}

// supervisord checks only the program's file itself. Any other step fails in its child, as an early exit.
std::string failure_text(Session& session, const Process& process) {
    const Node& node = process.node;
    std::optional<ProgramProblem> problem = missing_program_in(node.reason);
    if (!problem && !node.spawn_error.empty())
        problem = ProgramFinder{session}.check(process, session.settings_of(process));
    if (problem) return problem->description;
    const bool is_early_exit =
        !node.spawn_error.empty() || node.reason.find("before it was ready") != std::string::npos;
    return is_early_exit ? "Exited too quickly (process log may have details)" : printable(node.reason);
}

std::string description_of(Session& session, const Process& process) {
    const Node& node = process.node;
    switch (process.state) {
    case State::RUNNING: {
        const Duration since_spawn = node.uptime.value_or(0s) + session.settings_of(process).min_uptime();
        return fmt::format("pid {}, uptime {}", node.pid, uptime_text(since_spawn));
    }
    case State::BACKOFF:
    case State::FATAL: return failure_text(session, process);
    case State::STOPPED:
    case State::EXITED:
        // After a try that made no process, supervisord prints the time 0.
        return node.ended || !node.spawn_error.empty() ? date_text(node.ended.value_or(0s)) : "Not started";
    case State::STARTING:
    case State::STOPPING: break;
    }
    return "";
}

size_t characters_in(std::string_view text) {
    return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
}

void print_statuses(Session& session, const Processes& processes) {
    size_t longest = 30;
    for (const Process& process : processes) longest = std::max(longest, characters_in(process.name.full()));
    for (const Process& process : processes) {
        const std::string name = process.name.full();
        Session::say(fmt::format("{}{}{:10}{}", name, std::string(longest + 3 - characters_in(name), ' '),
                                 name_of(process.state), description_of(session, process)));
        if (process.is_down()) session.set_exit(Exit::status_down);
    }
}

Processes named_processes(Session& session, const Snapshot& snapshot, const Words& names) {
    Processes named;
    for (const std::string& name : names) {
        const Target target{name};
        Processes found = sorted_by_name(snapshot.in_group(target.group));
        std::erase_if(found, [&](const Process& each) { return !target.includes(each.name); });
        if (found.empty()) {
            session.say(target.process ? name + ": ERROR (no such process)"
                                       : target.group + ": ERROR (no such group)",
                        Exit::status_unknown);
        }
        named.insert(named.end(), found.begin(), found.end());
    }
    return named;
}

}  // namespace

Result<> run_status(Session& session, const Words& names) {
    const Result<Snapshot> snapshot = session.look();
    if (!snapshot) return snapshot.error();
    print_statuses(session, names.empty() || has_all(names) ? sorted_by_name(snapshot->processes)
                                                            : named_processes(session, *snapshot, names));
    return {};
}

Result<> run_pid(Session& session, const Words& names) {
    const Result<Snapshot> snapshot = session.look();
    if (!snapshot) return snapshot.error();
    if (names.empty()) {
        const Result<Json> identity = session.ask({request::Ping{}});
        if (!identity) return identity.error();
        Session::say((*identity)["pid"].text());
    }
    if (has_all(names)) {
        for (const Process& process : sorted_by_name(snapshot->processes))
            Session::say(std::to_string(process.node.pid));
        return {};
    }
    for (const std::string& name : names) {
        if (const Process* process = snapshot->find(Target{name})) {
            Session::say(std::to_string(process->node.pid));
            if (process->node.pid == 0) session.set_exit(Exit::not_running);
        } else {
            session.say("No such process " + name, Exit::failure);
        }
    }
    return {};
}

}  // namespace supctl::supervisorctl
