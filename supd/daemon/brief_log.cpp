#include "brief_log.hpp"

#include "log_items.hpp"
#include "supd/base/text.hpp"

namespace supd::daemon {
namespace {

std::string with_delay(std::string text, Duration delay) {
    return delay == Duration::zero() ? std::move(text) : text + " in " + format_duration(delay);
}

void shorten_end(logs::BriefLine& line, const engine::Note& note, const engine::note::Ended& end) {
    const bool was_asked = engine::was_requested(end.exit.reason);
    line.reason = describe(end.exit);
    line.text = note.name + " " + line.reason + (end.loss.empty() ? "" : "; " + end.loss);
    // The request has its own line, and so has a KILL.
    if (was_asked && end.loss.empty()) line.text.clear();
    if (!note.spec->worker) return;
    // Each run of a scheduled worker is one of its own, and no further try.
    const bool may_be_retried = is_failure(end.exit) && !note.spec->is_scheduled();
    line.step = was_asked        ? logs::RunStep::stop
                : may_be_retried ? logs::RunStep::failure
                                 : logs::RunStep::end;
}

}  // namespace

logs::BriefLine BriefLog::line_of(const engine::Note& note, const report::Event& event, bool is_root) {
    namespace what = engine::note;
    using enum report::EventKind;
    logs::BriefLine line{.text = event.message, .topic = topic_of(event)};
    const auto* end = note.as<what::Ended>();
    const auto* restart = note.as<what::Restarting>();
    const auto* hook_end = note.as<what::AfterExitEnded>();
    const bool is_first_start = note.cause == 0 && is_tree_starting_;
    const bool is_worker = note.spec && note.spec->worker;

    if (end != nullptr) {
        shorten_end(line, note, *end);
        if (is_root && end->exit.reason == engine::ExitReason::by_shutdown)
            line.text = "everything has stopped";
    } else if (event.kind == ready && is_root) {
        is_tree_starting_ = false;
        if (!started_.empty()) line.text = "started " + list_in_words(std::exchange(started_, {}));
    } else if (event.kind == ready && is_first_start && is_worker && report::is_ready_at_exec(note)) {
        started_.push_back(note.name);
        line.text.clear();
    } else if ((event.kind == ready && !is_worker) || note.as<what::Stopping>() != nullptr ||
               (hook_end != nullptr && hook_end->error.empty())) {
        line.text.clear();
    } else if (restart != nullptr && is_worker && restart->children == std::vector{note.name}) {
        line.step = logs::RunStep::retry;
        line.text = with_delay("restarting " + note.name, restart->delay);
    } else if ((note.as<what::Retrying>() != nullptr || note.as<what::RunningBeforeStart>() != nullptr ||
                event.kind == crash_loop) &&
               is_worker) {
        line.step = logs::RunStep::retry;
    } else if (event.kind == commanded || event.kind == changed) {
        line.step = logs::RunStep::request;
        if (!is_worker) line.topic.child = {};
    } else if (is_worker && (event.kind == starting || event.kind == ready || event.kind == sweeping)) {
        line.step = logs::RunStep::progress;
    }
    return line;
}

}  // namespace supd::daemon
