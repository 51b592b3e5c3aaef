// How the engine's notes reach the log, the history and the clients that watch.

#include "daemon.hpp"
#include "log_items.hpp"
#include "supd/base/text.hpp"
#include "supd/report/status.hpp"
#include "supd/report/why.hpp"

namespace supd::daemon {

void Daemon::take_notes(report::WallTime wall_time, Time now, std::vector<engine::Action>& actions) {
    for (engine::Action& action : actions) {
        if (auto* note = std::get_if<engine::Note>(&action))
            unreported_notes_.push_back({wall_time, now, std::move(*note)});
    }
    std::erase_if(actions,
                  [](const engine::Action& each) { return std::holds_alternative<engine::Note>(each); });
}

void Daemon::report_notes() {
    const std::vector<TakenNote> notes = std::exchange(unreported_notes_, {});
    for (const auto& [wall_time, now, note] : notes) log_note(wall_time, now, note);
    // After all the notes, so that each alert tells what has followed from its event too.
    for (const auto& [wall_time, now, note] : notes) {
        if (alerts_.is_wanted() && report::needs_alert(note))
            alerts_.raise(report::alert_of(state(), history_, wall_time, report::event_of(note), now));
    }
}

void Daemon::log_note(report::WallTime wall_time, Time now, const engine::Note& note) {
    if (report::is_routine(note) && !(requests_ && requests_->subscriptions().wants_routine_events())) return;
    const report::Event event = report::event_of(note);
    const bool is_root = event.name == state().nodes[engine::root_node].name;
    const bool is_in_last_line = event.failure && is_root && has_ended(state());
    if (!event.routine && !is_in_last_line) {
        logs_.is_pretty() ? logs_.log_briefly(brief_log_.line_of(note, event, is_root))
                          : logs_.log_event(event.message, topic_of(event));
    }
    history_.record(wall_time, now, event);
    history_file_.record(wall_time, event);
    if (report::is_crash(note)) {
        record_crash(wall_time, now, note);
        watches_.worker_crashed(note.name, now);
    }
    const report::Crash* crash =
        event.kind == report::EventKind::crash_loop ? history_.last_crash(note.name) : nullptr;
    if (crash != nullptr && crash->end.cause == note.cause && !crash->advice.empty())
        logs_.log(crash->advice, {.child = event.name});
    if (!requests_) return;
    requests_->subscriptions().publish(wall_time, event, event.routine ? 0 : history_.last_order);
    requests_->attachments().publish(event);
}

void Daemon::record_crash(report::WallTime wall_time, Time now, const engine::Note& note) {
    const bool has_output = note.pid != 0 || !note.spec->worker->before_start.argv.empty();
    std::vector<std::string> output;
    for (logs::Replay rest = logs_.replay_run(note.name, has_output ? report::Crash::output_lines : 0);
         rest.left() > 0;)
        output.push_back(rest.take().message);
    keep_crash(report::crash_of(note, wall_time, now, std::move(output)));
}

void Daemon::keep_crash(report::Crash crash) {
    journal_.record(crash);
    history_file_.record_crash(crash);
    history_.record_crash(std::move(crash));
}

// systemd goes on showing the last line after the exit. The supd above a supervisor process wants only that
// one.
std::string Daemon::status_line() const {
    if (finished_) return is_failure(state().root_exit) ? printable(state().root_exit.detail) : "";
    return settings_.name_prefix.empty() ? report::status_line(state()) : "";
}

void Daemon::log_failure() {
    const engine::ExitInfo& root = state().root_exit;
    std::vector<std::string> reasons;
    if (is_failure(root)) {
        for (const std::string& line : report::evidence_of_root_failure(state(), history_, logs_.is_pretty()))
            logs_.log(line, {logs::Level::error});
        reasons.push_back("root " + describe(root));
    } else if (root.killed) {
        reasons.emplace_back("root had to be killed");
    }
    if (!finished_->unkillable.empty())
        reasons.push_back("KILL has not ended " + list_in_words(finished_->unkillable));
    if (!reasons.empty())
        logs_.log(fmt::format("exiting with status {}: {}", finished_->status, join(reasons, "; ")),
                  {logs::Level::error});
}

}  // namespace supd::daemon
