// What one supd leaves to the next: the snapshot of an upgrade, and the history file.

#include "../../supd/daemon/snapshot.hpp"
#include "promises.hpp"
#include "supd/base/text.hpp"
#include "supd/engine/consistency.hpp"
#include "supd/engine/engine.hpp"
#include "supd/report/history_lines.hpp"
#include "supd/report/status.hpp"
#include "supd/report/why.hpp"
#include "supd/sim/world.hpp"
#include "takers.hpp"

namespace supd::fuzz {
namespace {

// Lets the tree run with pretend processes, and then ends it.
void run_and_stop(engine::State state, Time now) {
    constexpr size_t steps = 200;
    sim::World world{std::move(state), now, [](const engine::Node&) { return sim::Behaviour{}; },
                     [](const engine::Event&, const std::vector<engine::Action>&) {}};
    world.send(engine::Tick{});
    world.settle(steps);
    world.send(engine::Command{engine::no_request, request::Shutdown{}});
    world.settle(steps);
    promise(engine::check_consistency(world.state()), "the engine stays consistent");
}

// All but the causes, which are numbered anew at each reading.
std::string contents_of(const report::History& history) {
    std::string text;
    for (report::HistoryEntry& entry : history.last(report::History::most_entries)) {
        entry.event.cause = 0;
        text += report::event_line(entry.time, entry.event);
    }
    for (auto [name, last] : history.crashes) {
        last.crash.end.cause = 0;
        text += report::crash_line(last.crash);
    }
    return text;
}

}  // namespace

bool take_snapshot(std::string_view input) {
    const Result<daemon::Snapshot> loaded = daemon::parse_snapshot(input);
    if (!loaded) return refused(loaded.error().message);
    std::string checkpoint;
    snapshot::append_binary(checkpoint, *loaded);
    daemon::Snapshot recovered;
    promise(snapshot::load_binary(checkpoint, recovered), "what was loaded can be a checkpoint");
    const Result<daemon::Snapshot> handed_on = daemon::parse_snapshot(daemon::write_snapshot(recovered));
    promise(handed_on, "what was loaded can be handed on");
    std::string next_checkpoint;
    snapshot::append_binary(next_checkpoint, *handed_on);
    promise(next_checkpoint == checkpoint, "a recovery and an upgrade change nothing");

    daemon::descriptors_of(*loaded);
    const Time now{1h};
    report::status_json(loaded->state, 0, now, [](engine::NodeId) { return report::ProcessStatus{}; });
    report::why_json(loaded->state, loaded->history, 0, now);
    for (const report::HistoryEntry& each : loaded->history.last(10))
        report::event_json(each.time, each.event);
    run_and_stop(loaded->state, now);
    return true;
}

// It counts as refused if every line is skipped.
bool take_history(std::string_view input) {
    if (const Result<> start = report::check_history_start(input); !start)
        return refused(start.error().message);
    report::History history;
    history.add_earlier(report::parse_history(input));
    const std::string text = report::history_text(history);
    promise(report::check_history_start(text), "supd can read the file that it writes");
    const std::string contents = contents_of(history);
    promise(contents_of(report::parse_history(text)) == contents, "a history is the same once written", text);
    promise(
        contents_of(report::parse_history(text + text.substr(0, input.size() % text.find('\n')))) == contents,
        "a torn last line does no harm");

    static const engine::Engine empty{spec::empty_tree().root};
    for (const auto& [name, last] : history.crashes) {
        for (const std::string& line : report::why_text(empty.state(), history, last.crash.end, Time{1h}))
            promise(printable(line) == line, "`why` is safe for a terminal", line);
    }
    return !contents.empty();
}

}  // namespace supd::fuzz
