#include "supd/engine/exit_info.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "supd/base/signals.hpp"

namespace supd::engine {
namespace {

std::string how_it_exited(const ExitInfo& exit) {
    if (exit.oom_killed && exit.signal != 0) return "ran out of memory and was killed by the OOM killer";
    if (exit.oom_killed)
        return fmt::format("ran out of memory (an OOM kill) and exited with status {}", exit.code);
    if (exit.signal != 0) return fmt::format("was killed by signal {}", signal_name(exit.signal));
    return fmt::format("exited with status {}", exit.code);
}

std::string what_happened(const ExitInfo& exit) {
    const auto with_detail = [&](const std::string& text) {
        return exit.detail.empty() ? text : fmt::format("{} ({})", text, exit.detail);
    };
    const auto caused = [&](const std::string& text) {
        return exit.detail.empty() ? text : fmt::format("{}: {}", text, exit.detail);
    };
    const auto stopped = [&](std::string_view because) {
        return fmt::format("was {} {}", exit.killed ? "killed" : "stopped", because);
    };
    switch (exit.reason) {
    case ExitReason::none: return "has not run yet";
    case ExitReason::finished:
    case ExitReason::crashed: return how_it_exited(exit);
    case ExitReason::before_ready: return with_detail(how_it_exited(exit) + " before it was ready");
    case ExitReason::not_run: return caused("could not be run");
    case ExitReason::hook_failed: return with_detail("was not started, as its before_start failed");
    case ExitReason::start_timeout: return with_detail("was not ready within its start_timeout");
    case ExitReason::unhealthy: return with_detail("failed its health check");
    case ExitReason::watchdog: return with_detail("missed its watchdog");
    case ExitReason::max_runtime: return with_detail("ran past its max_runtime");
    case ExitReason::memory_max: return with_detail("went over its memory_max");
    case ExitReason::link: return stopped(fmt::format("through its link to {}", exit.detail));
    case ExitReason::gave_up: return caused("gave up");
    case ExitReason::start_failed: return caused("failed to start");
    case ExitReason::auto_shutdown: return caused("shut itself down");
    case ExitReason::by_user: return stopped("by hand");
    case ExitReason::without_caller: return stopped("as the caller that waited for it had gone");
    case ExitReason::by_strategy: return stopped("for a restart of its group");
    case ExitReason::by_reload: return stopped("for a reload");
    case ExitReason::by_watch: return stopped("for a change of its files");
    case ExitReason::by_shutdown: return stopped("for the shutdown");
    case ExitReason::with_owner: return stopped("with its owner " + exit.detail);
    case ExitReason::with_supervisor: return stopped("with its supervisor");
    }
    return {};
}

}  // namespace

ExitSummary summary_of(const ExitInfo& exit) {
    if (exit.reason == ExitReason::none) return {};
    ExitSummary summary{.normal = !is_failure(exit)};
    if (exit.main_exited) summary.signal = exit.signal;
    if (exit.main_exited && exit.signal == 0) summary.exit_code = exit.code;
    return summary;
}

std::string spawn_error_of(const ExitInfo& exit) {
    if (exit.reason != ExitReason::not_run) return {};
    const char* name = exit.spawn_errno != 0 ? ::strerrorname_np(exit.spawn_errno) : nullptr;
    return name != nullptr ? name : "EINVAL";
}

bool is_abnormal(const ExitInfo& exit) {
    return (exit.reason >= ExitReason::crashed && exit.reason <= ExitReason::link) ||
           exit.reason == ExitReason::start_failed;
}

bool is_failure(const ExitInfo& exit) {
    return is_abnormal(exit) || exit.reason == ExitReason::gave_up ||
           (exit.reason == ExitReason::auto_shutdown && exit.code != 0);
}

bool was_requested(ExitReason reason) { return reason >= ExitReason::by_user; }

int exit_status(const ExitInfo& exit) {
    if (!is_failure(exit)) return 0;
    if (exit.signal != 0) return 128 + exit.signal;
    return exit.code != 0 ? exit.code : 1;
}

std::string describe(const ExitInfo& exit) {
    std::string text = what_happened(exit);
    if (exit.unkillable) text += ", but is stuck in the kernel";
    if (exit.daemonized) {
        text +=
            " and left processes behind, so it seems to have daemonized (put itself in the background); "
            "give it the option that keeps it in the foreground, such as --foreground or \"daemon off\", "
            "or set pid_file";
    }
    return text;
}

std::string describe_briefly(ExitInfo exit) {
    exit.daemonized = false;
    // A cure follows a semicolon, perhaps within a child's parentheses. A probe's answer is not supd's
    // wording.
    if (const size_t cure = exit.detail.find("; ");
        cure != std::string::npos && exit.reason != ExitReason::unhealthy) {
        exit.detail.resize(cure);
        if (std::ranges::count(exit.detail, '(') > std::ranges::count(exit.detail, ')')) exit.detail += ')';
    }
    return describe(exit);
}

}  // namespace supd::engine
