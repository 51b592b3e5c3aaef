#include <doctest/doctest.h>

#include "supd/config/config.hpp"
#include "supd/engine/engine.hpp"
#include "supd/engine/query.hpp"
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
