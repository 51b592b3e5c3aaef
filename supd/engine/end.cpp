#include "supd/engine/end.hpp"

#include <fmt/format.h>

#include "supd/base/signals.hpp"

namespace supd::engine {
namespace {

std::string how_it_exited(const End& end) {
    if (end.signal != 0) return fmt::format("was killed by signal {}", signal_name(end.signal));
    return fmt::format("exited with status {}", end.code);
}

std::string what_happened(const End& end) {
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
    case Why::none: return "has not run yet";
    case Why::finished:
    case Why::crashed: return how_it_exited(end);
    case Why::before_ready: return with_detail(how_it_exited(end) + " before it was ready");
    case Why::not_run: return caused("could not be run");
    case Why::start_timeout: return with_detail("was not ready within its start_timeout");
    case Why::unhealthy: return with_detail("failed its health check");
    case Why::watchdog: return with_detail("missed its watchdog");
    case Why::link: return stopped(fmt::format("through its link to {}", end.detail));
    case Why::gave_up: return caused("gave up");
    case Why::start_failed: return caused("failed to start");
    case Why::auto_shutdown: return caused("shut itself down");
    case Why::by_hand: return stopped("by hand");
    case Why::by_strategy: return stopped("for a restart of its group");
    case Why::by_reload: return stopped("for a reload");
    case Why::by_shutdown: return stopped("for the shutdown");
    case Why::with_supervisor: return stopped("with its supervisor");
    }
    return {};
}

}  // namespace

bool is_abnormal(const End& end) {
    return (end.why >= Why::crashed && end.why <= Why::link) || end.why == Why::start_failed;
}

bool is_failure(const End& end) {
    return is_abnormal(end) || end.why == Why::gave_up || (end.why == Why::auto_shutdown && end.code != 0);
}

bool was_asked_for(Why why) { return why >= Why::by_hand; }

int exit_status(const End& end) {
    if (!is_failure(end)) return 0;
    if (end.signal != 0) return 128 + end.signal;
    return end.code != 0 ? end.code : 1;
}

std::string describe(const End& end) {
    std::string text = what_happened(end);
    if (end.backgrounded) {
        text +=
            " and left processes behind, so it seems to have daemonized (put itself in the background); "
            "give it the option that keeps it in the foreground, such as --foreground or \"daemon off\"";
    }
    return text;
}

}  // namespace supd::engine
