#include <doctest/doctest.h>

#include "supd/base/files.hpp"
#include "supd/config/config.hpp"
#include "supd/engine/engine.hpp"
#include "supd/engine/query.hpp"
#include "supd/report/alert.hpp"
#include "supd/report/history_lines.hpp"
#include "supd/report/why.hpp"

using namespace supd;
using namespace supd::report;

namespace {

Event end_of(const std::string& name, engine::Cause cause) {
    return {
        .kind = EventKind::ended, .failure = true, .cause = cause, .name = name, .message = name + " died"};
}

void crash(History& history, const std::string& name, engine::Cause cause, std::vector<std::string> output) {
    history.record({}, Time{1s}, end_of(name, cause));
    history.record_crash({.end = end_of(name, cause), .steady_time = Time{1s}, .output = std::move(output)});
}

std::string why_of_a(const History& history) {
    const engine::Engine engine{config::parse("worker.a.command = 'true'").tree.value_or(spec::Tree{}).root};
    return why_json(engine.state(), history, find(engine.state(), "a"), Time{1h});
}

bool contains(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

}  // namespace

TEST_CASE("the time between events does not follow a step of the wall clock") {
    History history;
    history.record(WallTime{1h}, Time{1s}, {.name = "a", .message = "first"});
    history.record(WallTime{25h + 4s}, Time{5s}, {.name = "a", .message = "second"});
    CHECK(contains(why_of_a(history), "+4.000s  second"));
}

TEST_CASE("a crash and its events outlast any number of other events") {
    History history;
    crash(history, "a", 1, {"traceback"});
    history.record({}, Time{2s}, {.cause = 1, .name = "a", .message = "a is back"});
    for (engine::Cause cause = 2; cause < 3 * History::most_entries; ++cause)
        crash(history, "b", cause, {"noise"});
    CHECK(history.last(SIZE_MAX).size() <= History::most_entries);
    const std::string why = why_of_a(history);
    CHECK(contains(why, "The last crash of a was 59m59s ago."));
    CHECK(contains(why, "+1.000s  a is back"));
    CHECK(contains(why, "traceback"));
}

TEST_CASE("when crashes fill their room, the oldest go") {
    History history;
    const std::vector<std::string> output(32, std::string(bounds::kib, 'x'));
    for (engine::Cause cause = 1; cause <= 400; ++cause) crash(history, std::to_string(cause), cause, output);
    CHECK(history.crashes.size() < History::most_crash_bytes / (32 * bounds::kib));
    CHECK(history.last_crash("1") == nullptr);
    CHECK(history.last_crash("200") != nullptr);
}

TEST_CASE("the history file of version 1 is read") {
    const Result<std::string> text = read_file(SOURCE_DIR "/tests/fixtures/history-1.jsonl", bounds::mib);
    REQUIRE(text);
    CHECK(check_history_start(*text));
    const History history = parse_history(*text);
    const Crash* last = history.last_crash("a");
    REQUIRE(last != nullptr);
    CHECK(last->output == std::vector<std::string>{"listening", "fatal: \"déjà vu\""});
    CHECK(last->end.reason == "exited with status 3");
    CHECK(last->end.failure);
    CHECK(contains(*text, format_wall_time(last->time)));
    CHECK(history.last_crash("removed") == nullptr);
    CHECK(history.incident(History::first_earlier_cause)->total > 2 * History::incident_half);
    const std::string why = why_of_a(history);
    CHECK(contains(why, "The last crash of a was before supd last started."));
    CHECK(contains(why, "root restarts a"));
}

TEST_CASE("a history file keeps how a process ended, with a signal by its name") {
    const std::string text =
        history_text({}) + event_line({}, {.kind = EventKind::ended, .exit_code = 0}) +
        event_line({}, {.kind = EventKind::ended, .failed_starts = 2, .signal = SIGKILL});
    CHECK(contains(text, R"("signal":"KILL")"));
    const std::vector<HistoryEntry> read = parse_history(text).last(SIZE_MAX);
    REQUIRE(read.size() == 2);
    CHECK(read.front().event.exit_code == 0);
    CHECK(!read.back().event.exit_code);
    CHECK(read.back().event.signal == SIGKILL);
    CHECK(read.back().event.failed_starts == 2);
}

TEST_CASE("a history file that is cut short anywhere gives the lines before the cut") {
    History history;
    crash(history, "a", 1, {"traceback"});
    crash(history, "b", 2, {});
    const std::string text = history_text(history);
    size_t events = 0;
    for (size_t size = 0; size <= text.size(); ++size) {
        const std::string torn = text.substr(0, size) + std::string(size % 3, '\0');
        CHECK(check_history_start(torn));
        const size_t found = parse_history(torn).last(SIZE_MAX).size();
        CHECK(found >= std::exchange(events, found));
    }
    CHECK(events == 2);
}

TEST_CASE("lines of a history file that are damaged or from a later release are skipped") {
    const std::string text = history_text({}) + R"(7
[["type"]]
{"type":7}
{"type":"event","time":"9999-01-01T00:00:00.000Z"}
{"type":"event","time":"2026-01-01T00:00:00.000Z","event":"levitating"}
{"type":"crash","time":"2026-01-01T00:00:00.000Z","name":"a","output":"no list"}
{"type":"left_out","cause":1,"count":5}
{"type":"event","time":"2026-01-01T00:00:00.007Z","event":"ready","name":"a","colour":"red"}
)";
    const History history = parse_history(text);
    REQUIRE(history.last(SIZE_MAX).size() == 1);
    CHECK(format_wall_time(history.last(1).front().time) == "2026-01-01T00:00:00.007Z");
    CHECK(history.crashes.empty());
    CHECK(!check_history_start(R"({"supd_history":2})"));
    CHECK(!check_history_start("root:x:0:0"));
}

TEST_CASE("a long incident is the same from a file, wherever that was last replaced") {
    for (size_t replaced_at = 0; replaced_at < 100; replaced_at += 7) {
        History history;
        std::string text;
        for (size_t step = 0; step < 100; ++step) {
            if (step == replaced_at) text = history_text(history);
            const Event event{.message = std::to_string(step)};
            history.record({}, {}, event);
            text += event_line({}, event);
        }
        const History read = parse_history(text);
        CHECK(read.incident(History::first_earlier_cause)->total == 100);
        CHECK(std::ranges::equal(read.last(SIZE_MAX), history.last(SIZE_MAX),
                                 [](auto& a, auto& b) { return a.event.message == b.event.message; }));
    }
}

TEST_CASE("the history of earlier supds comes first, is dropped first, and yields to a newer crash") {
    History earlier;
    crash(earlier, "a", 1, {"last night"});
    crash(earlier, "b", 2, {"last night"});
    History history;
    crash(history, "b", 1, {"today"});
    history.add_earlier(parse_history(history_text(earlier)));
    CHECK(history.last_crash("b")->output.front() == "today");
    CHECK(history.last(1).front().event.cause == 1);
    CHECK(history.last(SIZE_MAX).size() == 3);

    for (engine::Cause cause = 2; cause <= History::most_entries; ++cause) crash(history, "c", cause, {});
    CHECK(history.last(SIZE_MAX).front().event.cause == 1);
    CHECK(contains(why_of_a(parse_history(history_text(history))), "last night"));
}

TEST_CASE("a full queue of alerts drops the oldest, and the next line says how many") {
    AlertQueue queue;
    for (size_t number = 0; number < AlertQueue::capacity + 2; ++number)
        queue.push({"a", fmt::format(R"({{"n":{}}})", number)});
    CHECK(queue.next_line() == "{\"n\":2,\"missed\":2}\n");
    queue.pop();
    CHECK(queue.next_line() == "{\"n\":3}\n");
}
