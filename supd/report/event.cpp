#include "supd/report/event.hpp"

#include <csignal>

#include "supd/base/bounds.hpp"
#include "supd/base/overloaded.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"

namespace supd::report {
namespace {

namespace note = engine::note;
using engine::Note;
using enum EventKind;

struct Words {
    EventKind kind;
    std::string message;
};

template <typename... Args>
Words words(EventKind kind, fmt::format_string<Args...> format, Args&&... args) {
    return {kind, fmt::format(format, std::forward<Args>(args)...)};
}

std::string delay_suffix(Duration delay) {
    return delay == Duration::zero() ? "" : " in " + format_duration(delay);
}

Words word(const Note& n, const note::Starting&) {
    if (n.spec->supervisor) return words(starting, "{} is starting", n.name);
    return words(starting, "{} is starting (pid {})", n.name, n.pid);
}

Words word(const Note& n, const note::Ready& what) {
    if (n.spec->supervisor) return words(ready, "{} is running", n.name);
    if (is_ready_at_exec(n)) return words(ready, "{} is running (pid {})", n.name, n.pid);
    return words(ready, "{} is ready after {}", n.name, format_duration(what.took));
}

Words word(const Note& n, const note::Stopping&) {
    if (n.spec->supervisor) return words(stopping, "stopping {}", n.name);
    const spec::Worker& worker = *n.spec->worker;
    return words(stopping, "stopping {} with {}", n.name,
                 worker.stop_command.argv.empty() ? signal_name(worker.stop_signal) : "its stop_command");
}

Words word(const Note& n, const note::StartTimedOut& what) {
    return words(stopping, "{} is not ready after {}; stopping it", n.name, format_duration(what.waited));
}

Words word(const Note& n, const note::Unhealthy& what) {
    return words(stopping, "{} {}; stopping it", n.name, describe(what.exit));
}

Words word(const Note& n, const note::LinkBroken& what) {
    return words(stopping, "stopping {}, which is linked to {}", n.name, what.partner);
}

Words word(const Note& n, const note::StopCommandFailed& what) {
    return words(stopping, "the stop_command of {} {}, so it gets its stop_signal: {}", n.name,
                 what.was_run ? "failed" : "could not be run", what.error);
}

Words word(const Note& n, const note::RunningBeforeStart&) {
    return words(hook, "running the before_start of {}", n.name);
}

Words word(const Note& n, const note::StoppingBeforeStart&) {
    return words(stopping, "stopping the before_start of {} with TERM", n.name);
}

Words word(const Note& n, const note::AfterExitEnded& what) {
    if (what.error.empty()) return words(hook, "the after_exit of {} has finished", n.name);
    return words(hook, "the after_exit of {} failed: {}", n.name, what.error);
}

Words word(const Note& n, const note::MainChanged& what) {
    const engine::ExitInfo exit{
        .reason = engine::ExitReason::crashed, .code = what.code, .signal = what.signal};
    return words(handover, "{} goes on as pid {}, which {} names; pid {} {}", n.name, n.pid,
                 what.by_message ? "MAINPID=" : "its pid_file", what.earlier_pid, describe(exit));
}

Words word(const Note& n, const note::ReloadCommandFailed& what) {
    std::string error;
    for (const std::string_view line : split(what.error, '\n')) error += fmt::format(" {}", trim(line));
    return words(commanded, "the reload_command of {} failed:{}", n.name, error);
}

Words word(const Note& n, const note::Killing& what) {
    const auto because = [&](std::string_view reason) {
        const std::string_view whom = n.spec->supervisor ? "all that is left of it"
                                      : what.main_exited ? "what it left behind"
                                                         : "it";
        return words(killing, "{} {}; killing {}", n.name, reason, whom);
    };
    switch (what.reason) {
    case note::KillReason::timeout: return because("has not stopped after " + format_duration(what.waited));
    case note::KillReason::brutal_kill: return because(R"(has shutdown = "brutal_kill")");
    case note::KillReason::main_exited: return because("has ended");
    case note::KillReason::force: return because("is stopped by force");
    case note::KillReason::supervisor_killed: break;
    }
    return words(killing, "killing {}", n.name);
}

// A sweep can be long, and `ended` comes only after it, so this says how the worker exited.
Words word(const Note& n, const note::Sweeping& what) {
    const engine::ExitInfo exit{
        .reason = engine::ExitReason::crashed, .code = what.code, .signal = what.signal};
    if (!what.by_itself && n.spec->worker->stop_scope == spec::StopScope::family)
        return words(sweeping, "the main process of {} has exited; waiting for the others", n.name);
    return words(sweeping, "{} {}left processes behind; sending them TERM", n.name,
                 what.by_itself ? describe(exit) + " and " : "");
}

Words word_unkillable(const std::string& name) {
    return words(unkillable,
                 "{} has not ended since KILL, so it is probably stuck in the kernel, on a disk or a network "
                 "mount; going on without it",
                 name);
}

Words word(const Note& n, const note::Unkillable&) { return word_unkillable(n.name); }

Words word(const Note&, const note::ForegroundUnkillable& what) { return word_unkillable(what.program); }

Words word(const Note& n, const note::UnkillableExited&) {
    return words(unkillable, "{} is no longer stuck in the kernel, and has exited", n.name);
}

Words word(const Note& n, const note::Ended& what) {
    return words(ended, "{}{} {}{}", n.name, n.pid != 0 ? fmt::format(" (pid {})", n.pid) : "",
                 describe(what.exit), what.loss.empty() ? "" : "; " + what.loss);
}

Words word(const Note& n, const note::Postponed& what) {
    return words(retrying, "{} has to wait: {}; supd keeps trying", n.name, what.error);
}

Words word(const Note& n, const note::Retrying& what) {
    const uint32_t most = n.spec->start_retries().count;
    return words(retrying, "trying {} again{} (retry {}{})", n.name, delay_suffix(what.delay), what.retry,
                 most == spec::unlimited || what.retry > most ? "" : fmt::format(" of {}", most));
}

Words word(const Note&, const note::Restarting& what) {
    const std::string budget = what.limit == spec::unlimited
                                   ? ""
                                   : fmt::format(", restart {} of {} within {}", what.used, what.limit,
                                                 format_duration(what.period));
    return words(restarting, "{} restarts {}{} ({}{})", what.supervisor, list_in_words(what.children),
                 delay_suffix(what.delay), name_of(what.strategy), budget);
}

Words word(const Note& n, const note::LeftDown& what) {
    if (n.spec->is_scheduled())
        return words(left_down, "the run of {} has failed, and it stays down until its next scheduled time",
                     n.name);
    if (what.out_of_retries) {
        return words(left_down, "{} has failed to start {}, and stays down until {}`supctl start {}`", n.name,
                     n.failed_starts == 1 ? "once" : fmt::format("{} times in a row", n.failed_starts),
                     n.spec->worker->watch.empty() ? "" : "a change of its files, or ", shell_quote(n.name));
    }
    if (what.after_command && n.spec->worker && !n.spec->worker->watch.empty()) {
        return words(left_down, "{} stays down until a change of its files, or `supctl start {}`", n.name,
                     shell_quote(n.name));
    }
    if (what.after_command) {
        return words(
            left_down,
            "{0} stays down until `supctl start {1}`: {2} does not retry a start that a command asked for",
            n.name, shell_quote(n.name), what.supervisor);
    }
    return words(left_down, "{} does not restart {}, which is {}", what.supervisor, n.name,
                 name_of(n.spec->restart));
}

Words word(const Note& n, const note::RunSkipped& what) {
    return words(skipped, "a scheduled run of {} is skipped, as {}", n.name,
                 what.supervisor.empty() ? "its last run is not over"
                                         : fmt::format("its supervisor {} is not running", what.supervisor));
}

Words word(const Note&, const note::ClockJumped& what) {
    return words(clock_jumped, "the clock has jumped {} by {}; schedules follow it",
                 what.step > 0s ? "forward" : "back", format_duration(std::chrono::abs(what.step)));
}

Words word(const Note& n, const note::CrashLoop& what) {
    return words(crash_loop, "{} is in a crash loop: it has ended {} times in a row", n.name, what.exits);
}

Words word(const Note& n, const note::GivingUp& what) {
    return words(giving_up,
                 "{} gives up: restarting {} would go past its limit of {} within {} (intensity and period)",
                 n.name, what.child, count_of(what.limit, "restart"),
                 format_duration(n.spec->supervisor->period));
}

Words word(const Note& n, const note::Unwinding& what) {
    return words(unwinding, "{} cannot start without {}{}", n.name, what.child,
                 what.lacks_retries ? ", which has neither start_retries nor optional = true" : "");
}

Words word(const Note& n, const note::AutoShutdown& what) {
    return words(auto_shutdown, "{} shuts down, as its significant child {} has ended ({})", n.name,
                 what.child, name_of(n.spec->supervisor->auto_shutdown));
}

std::string describe_shutdown(const engine::OwnShutdown& shutdown) {
    switch (shutdown.trigger) {
    case engine::ShutdownTrigger::hang_up: return "the terminal has hung up; stopping the tree";
    case engine::ShutdownTrigger::foreground_exit:
        return fmt::format("{} has ended with status {}; stopping the tree", shutdown.foreground,
                           shutdown.number);
    case engine::ShutdownTrigger::crash_limit:
        return fmt::format("the daemon has crashed more than {} times in {}; stopping the tree",
                           bounds::recoveries, format_duration(bounds::recovery_period));
    case engine::ShutdownTrigger::keeper_died: return "the keeper was killed; stopping the tree";
    case engine::ShutdownTrigger::signal: break;
    }
    if (shutdown.force) return "got INT again; killing the tree";
    return fmt::format("got {}; stopping the tree{}", signal_name(shutdown.number),
                       shutdown.number == SIGINT ? " (another INT kills it)" : "");
}

Words word(const Note&, const note::Commanded& what) {
    const auto told = [](const std::string& command) { return "told by hand to " + command; };
    const auto forced = [](bool force) { return force ? " by force" : ""; };
    const Overloaded describe_command{
        [&](const request::Stop& stop) {
            return told("stop " + list_in_words(stop.names) + forced(stop.force));
        },
        [&](const request::SurgeRestart& restart) {
            return told(fmt::format("restart {} one instance at a time, beside an extra one",
                                    list_in_words(restart.names)));
        },
        [&](const request::ReloadWorkers& reload) { return told("reload " + list_in_words(reload.names)); },
        [&](const request::Spawn& spawn) {
            if (spawn.owner.empty()) return told("spawn " + spawn.pool);
            return fmt::format("told to spawn an instance of {}, owned by {}", spawn.pool, spawn.owner);
        },
        [&](const request::Scale& scale) {
            return told(fmt::format("scale {} to {}", scale.pool, scale.count));
        },
        [&](const request::Remove& remove) { return told("remove " + remove.name); },
        [&](const request::Shutdown& shutdown) {
            return told(std::string{"shut down"} + forced(shutdown.force));
        },
        [&](const engine::AddChild& add) {
            return told(fmt::format("add {} to {}", add.child->name, add.supervisor));
        },
        [&](const engine::ReloadTree& reload) {
            if (reload.restarts)
                return fmt::format("told by {} to stop the tree, and start it from the file",
                                   reload.by_signal ? "a signal" : "hand");
            if (reload.by_edit) return "reloading: " + list_in_words(reload.changes);
            return fmt::format("told by {} to reload{}: {}", reload.by_signal ? "HUP" : "hand",
                               reload.rolling ? ", one instance at a time" : "",
                               list_in_words(reload.changes));
        },
        [&](const engine::OwnShutdown& shutdown) { return describe_shutdown(shutdown); },
        [&](const auto& other) {
            return told(fmt::format("{} {}", other.command, list_in_words(other.names)));
        }};
    return {commanded, std::visit(describe_command, what.body)};
}

Words word(const Note&, const note::Reloaded&) { return {reloaded, "the tree now follows the new file"}; }

Words word(const Note& n, const note::FilesChanged& what) {
    return words(changed, "{} changed; {} {}", what.files, what.stops_first ? "restarting" : "starting",
                 n.name);
}

Words word(const Note&, const note::StoppingForeground& what) {
    if (what.timeout == forever)
        return words(stopping,
                     "stopping {} with TERM, and waiting until it exits; shutdown_timeout would limit that",
                     what.program);
    return words(stopping, "stopping {} with TERM, and waiting up to {}", what.program,
                 format_duration(what.timeout));
}

Words word(const Note&, const note::KillingForeground& what) {
    if (what.has_exited) return words(killing, "killing the processes that {} left behind", what.program);
    return words(killing, "{} has not exited; killing it", what.program);
}

}  // namespace

bool is_ready_at_exec(const engine::Note& n) {
    const spec::Worker& worker = *n.spec->worker;
    return worker.ready.kind == spec::Ready::Kind::exec && worker.exec_context.pid_file.empty() &&
           worker.min_uptime == Duration::zero();
}

bool is_routine(const engine::Note& n) {
    if (n.as<note::Starting>() != nullptr) return n.spec->supervisor || is_ready_at_exec(n);
    if (const auto* stop = n.as<note::Stopping>()) return stop->with_all_siblings || stop->for_shutdown;
    // A wrapper such as npx leaves its child behind at every stop. If that does not end, the KILL is logged.
    if (const auto* sweep = n.as<note::Sweeping>()) return !sweep->by_itself;
    const auto* kill = n.as<note::Killing>();
    return kill != nullptr && kill->reason == note::KillReason::supervisor_killed;
}

Event event_of(const engine::Note& n) {
    Words said = std::visit([&](const auto& what) { return word(n, what); }, n.what);
    Event event{said.kind, is_routine(n),           false,          n.cause, n.pid,
                n.name,    std::move(said.message), n.failed_starts};
    event.supervisors = n.supervisors;
    if (const auto* end = n.as<note::Ended>()) {
        event.failure = is_failure(end->exit);
        event.reason = describe(end->exit);
        event.requested = was_requested(end->exit.reason);
        event.spawn_error = spawn_error_of(end->exit);
        const engine::ExitSummary summary = summary_of(end->exit);
        event.exit_code = summary.exit_code;
        event.signal = summary.signal;
    }
    return event;
}

void write_reason(JsonWriter& json, std::string_view reason, const engine::ExitSummary& summary) {
    json.field("reason", reason);
    if (summary.exit_code) json.field("exit_code", *summary.exit_code);
    if (summary.signal != 0) json.field("signal", signal_name(summary.signal));
    if (summary.normal) json.field("normal", *summary.normal);
}

void write_event(JsonWriter& json, WallTime time, const Event& event, uint64_t sequence) {
    json.begin_object().field("time", format_wall_time(time)).field("event", event.kind);
    json.field("name", event.name).field("message", event.message).field("cause", event.cause);
    if (event.pid != 0) json.field("pid", event.pid);
    if (!event.reason.empty()) write_reason(json, event.reason, event.summary());
    if (event.requested) json.field("requested", true);
    if (!event.spawn_error.empty()) json.field("spawn_error", event.spawn_error);
    if (event.failed_starts > 0) json.field("failed_starts", event.failed_starts);
    if (sequence != 0) json.field("sequence", sequence);
    json.end_object();
}

std::string event_json(WallTime time, const Event& event, uint64_t sequence) {
    JsonWriter json;
    write_event(json, time, event, sequence);
    return json.take();
}

std::string message_json(const engine::ExitMessage& message) {
    // Even with every byte escaped the line then stays within PIPE_BUF, so it is written whole or not at all.
    constexpr size_t reason_bytes = 500;
    JsonWriter json{JsonWriter::Style::spaced};
    json.begin_object().field("event", message.from_link ? "EXIT" : "DOWN").field("name", message.name);
    json.field("pid", message.pid != 0 ? std::optional{message.pid} : std::nullopt);
    write_reason(json, message.reason.substr(0, reason_bytes), message.summary);
    if (message.missed > 0) json.field("missed", message.missed);
    return json.end_object().take();
}

}  // namespace supd::report
