#include "supd/engine/exit_info.hpp"

#include <fmt/format.h>

#include "supd/base/signals.hpp"

namespace supd::engine {
namespace {

std::string how_it_exited(const ExitInfo& end) {
    if (end.signal != 0) return fmt::format("was killed by signal {}", signal_name(end.signal));
    return fmt::format("exited with status {}", end.code);
}

std::string what_happened(const ExitInfo& end) {
    const auto with_detail = [&](const std::string& text) {
        return end.detail.empty() ? text : fmt::format("{} ({})", text, end.detail);
    };
    const auto caused = [&](const std::string& text) {
        return end.detail.empty() ? text : fmt::format("{}: {}", text, end.detail);
    };
    const auto stopped = [&](std::string_view because) {
        return fmt::format("was {} {}", end.killed ? "killed" : "stopped", because);
    };
    switch (end.why) {
    case ExitReason::none: return "has not run yet";
    case ExitReason::finished:
    case ExitReason::crashed: return how_it_exited(end);
    case ExitReason::before_ready: return with_detail(how_it_exited(end) + " before it was ready");
    case ExitReason::not_run: return caused("could not be run");
    case ExitReason::start_timeout: return with_detail("was not ready within its start_timeout");
    case ExitReason::unhealthy: return with_detail("failed its health check");
    case ExitReason::watchdog: return with_detail("missed its watchdog");
    case ExitReason::link: return stopped(fmt::format("through its link to {}", end.detail));
    case ExitReason::gave_up: return caused("gave up");
    case ExitReason::start_failed: return caused("failed to start");
    case ExitReason::auto_shutdown: return caused("shut itself down");
    case ExitReason::by_user: return stopped("by hand");
    case ExitReason::by_strategy: return stopped("for a restart of its group");
    case ExitReason::by_reload: return stopped("for a reload");
    case ExitReason::by_shutdown: return stopped("for the shutdown");
    case ExitReason::with_supervisor: return stopped("with its supervisor");
    }
    return {};
}

}  // namespace

bool is_abnormal(const ExitInfo& end) {
    return (end.why >= ExitReason::crashed && end.why <= ExitReason::link) ||
           end.why == ExitReason::start_failed;
}

bool is_failure(const ExitInfo& end) {
    return is_abnormal(end) || end.why == ExitReason::gave_up ||
           (end.why == ExitReason::auto_shutdown && end.code != 0);
}

bool was_asked_for(ExitReason why) { return why >= ExitReason::by_user; }

int exit_status(const ExitInfo& end) {
    if (!is_failure(end)) return 0;
    if (end.signal != 0) return 128 + end.signal;
    return end.code != 0 ? end.code : 1;
}

std::string describe(const ExitInfo& end) {
    std::string text = what_happened(end);
    if (end.backgrounded) {
        text +=
            " and left processes behind, so it seems to have daemonized (put itself in the background); "
            "give it the option that keeps it in the foreground, such as --foreground or \"daemon off\"";
    }
    return text;
}

}  // namespace supd::engine
