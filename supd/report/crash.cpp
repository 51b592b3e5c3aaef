#include "supd/report/crash.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <span>

#include "supd/base/escapes.hpp"
#include "supd/base/text.hpp"
#include "supd/engine/policy.hpp"

namespace supd::report {
namespace {

using engine::ExitReason;

constexpr size_t longest_line = 2000;

// An earlier complaint is unlikely to be what the program died of.
constexpr size_t lines_searched = 20;

// As the C library, libpq and Node put it.
constexpr auto connection_errors = std::to_array<std::string_view>(
    {"connection refused", "connection timed out", "no route to host", "network is unreachable",
     "name or service not known", "failure in name resolution", "could not connect", "econnrefused",
     "etimedout", "enotfound ", "eai_again"});

bool reports_connection_error(std::string line) {
    for (char& c : line) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return std::ranges::any_of(connection_errors,
                               [&](std::string_view error) { return line.find(error) != std::string::npos; });
}

std::string advice_on_early_exit(const engine::Note& note, const engine::ExitInfo& exit) {
    const std::string_view for_job =
        exit.reason == ExitReason::before_ready ? R"(ready = "exit")" : R"(restart = "transient")";
    return fmt::format(
        "{} exits with status 0 as soon as it has started. If it is meant to run once, set {}.{}", note.name,
        for_job,
        note.spec->worker->exec_context.stdin_open || note.spec->worker->exec_context.tty
            ? ""
            : R"( If it quits when its stdin is closed, as many watchers do, set stdin = "open".)");
}

std::string advice_on(const engine::Note& note, std::span<const std::string> output) {
    const engine::ExitInfo& exit = note.as<engine::note::Ended>()->exit;
    const bool exited = exit.reason >= ExitReason::finished && exit.reason <= ExitReason::before_ready;
    const bool is_failed_start =
        exit.reason == ExitReason::before_ready || exit.reason == ExitReason::hook_failed;
    if ((!exited && !is_failed_start) || exit.signal != 0 || exit.daemonized ||
        note.spec->is_supervisor_process())
        return {};
    if (std::ranges::any_of(output.last(std::min(output.size(), lines_searched)), reports_connection_error)) {
        const std::string_view retries = note.spec->start_retries().count > 0
                                             ? ", and give it more start_retries"
                                             : ", and give it start_retries";
        return fmt::format(
            "{0} seems unable to reach a service. If that is in this tree, list it before {0} and give it a "
            R"(ready condition. If it is remote, put {0} under a supervisor with intensity = "infinity"{1}.)",
            note.name, is_failed_start ? retries : "");
    }
    const bool is_meant_to_exit = !note.spec->worker->exec_context.pid_file.empty();
    return exit.code == 0 && exit.was_immediate && !is_meant_to_exit ? advice_on_early_exit(note, exit) : "";
}

}  // namespace

bool is_crash(const engine::Note& note) {
    const auto* end = note.as<engine::note::Ended>();
    if (end == nullptr || !note.spec->worker) return false;
    if (engine::is_recycled(*note.spec, end->exit)) return false;
    return is_failure(end->exit) || (end->exit.was_immediate && engine::always_runs(*note.spec));
}

Crash crash_of(const engine::Note& note, WallTime time, Time steady_time, std::vector<std::string> output) {
    for (std::string& line : output) line = abridged_line(line, longest_line);
    std::string advice = advice_on(note, output);
    const engine::ExitInfo& exit = note.as<engine::note::Ended>()->exit;
    const uint8_t code = exit.reason == ExitReason::crashed ? exit.code : 0;
    return {event_of(note), time, steady_time, code, std::move(output), std::move(advice)};
}

std::vector<std::string> evidence_of(const Crash& crash) {
    std::vector<std::string> lines;
    if (!crash.output.empty()) lines.push_back(fmt::format("The last output of {}:", crash.end.name));
    for (const std::string& line : crash.output) lines.push_back("  " + displayed(line));
    if (!crash.advice.empty()) lines.push_back(crash.advice);
    return lines;
}

}  // namespace supd::report
