#include <random>

#include "supd/base/bounds.hpp"
#include "supd/logs/format.hpp"
#include "supd/logs/line_buffer.hpp"
#include "supd/logs/recent_output.hpp"
#include "supd/logs/repeats.hpp"
#include "support.hpp"

namespace supd::logs {
namespace {

std::string formatted(spec::LogFormat format, std::string_view lines) {
    std::string out;
    Formatter{format, "shop/"}.append(out, WallTime{86'400'123ms}, "web", lines);
    return out;
}

std::string messages_of(Replay replay) {
    std::string text;
    while (replay.left() > 0) {
        const Line line = replay.take();
        text += fmt::format("{}:{} ", line.name, line.message);
    }
    return text;
}

TEST_CASE("each format gives one line for each line") {
    CHECK(formatted(spec::LogFormat::raw, "a\n\n") == "a\n\n");
    CHECK(formatted(spec::LogFormat::text, "a\nb\n") ==
          "1970-01-02T00:00:00.123Z shop/web a\n1970-01-02T00:00:00.123Z shop/web b\n");
    CHECK(formatted(spec::LogFormat::json, "\"\x1b\xff\n") ==
          R"({"time":"1970-01-02T00:00:00.123Z","name":"shop/web","message":"\"\u001b)"
          "\uFFFD\",\"stream\":\"stdout\"}\n");
}

TEST_CASE("lines come out whole however the reads cut them") {
    const std::string lines = numbered_lines(200) + "\n\n" + std::string(900, 'x') + "\n";
    std::mt19937 random{1};
    for (const size_t most : {1, 7, 100, 1000}) {
        LineBuffer buffer;
        std::string out;
        for (std::string_view rest = lines; !rest.empty();) {
            const std::string_view piece = rest.substr(0, 1 + random() % most);
            buffer.add(piece, 1000, [&](std::string_view whole) {
                REQUIRE(whole.ends_with('\n'));
                out += whole;
            });
            rest.remove_prefix(piece.size());
        }
        CHECK(out == lines);
    }
}

TEST_CASE("an overlong line is split between characters") {
    LineBuffer buffer;
    std::string out;
    for (const char* piece : {"abc", "é", "d\n"}) buffer.add(piece, 4, [&](auto lines) { out += lines; });
    CHECK(out == "abc\néd\n");
}

TEST_CASE_FIXTURE(Rig, "a line without end is passed on in parts") {
    const OpenStream stream = open("web", file("log"));
    write(stream, std::string(2 * bounds::line_bytes + 1, 'x'));
    logs->drain(stream.id);
    const std::string part = std::string(bounds::line_bytes, 'x') + "\n";
    await_content("log", part + part + "x\n");
}

TEST_CASE_FIXTURE(Rig, "workers that write in pieces do not cut into each other's lines") {
    const OpenStream one = open("one");
    const OpenStream two = open("two");
    write(one, "first ");
    write(two, "second\n");
    run_until([&] { return out.text() == "second\n"; });
    write(one, "half\n");
    run_until([&] { return out.text() == "second\nfirst half\n"; });
}

TEST_CASE_FIXTURE(Rig, "an exit takes in the unfinished last line, also while a leftover holds the pipe") {
    const OpenStream stream = open("web");
    REQUIRE(write_all(stream.write_end.get(), "a\nlast"));
    logs->drain(stream.id);
    CHECK(out.text() == "a\nlast\n");
    write(stream, "leftover\n");
    run_until([&] { return out.text() == "a\nlast\nleftover\n"; });
}

TEST_CASE_FIXTURE(Rig, "the id of an ended stream does not reach the one that took its descriptor") {
    const StreamId ended = open("old").id;
    logs->drain(ended);
    const OpenStream fresh = open("new");
    REQUIRE(write_all(fresh.write_end.get(), "unfinished"));
    logs->drain(ended);
    CHECK(out.text().empty());
}

TEST_CASE_FIXTURE(Rig, "a watched text is seen once, across reads and without a newline") {
    const OpenStream stream = open("db");
    int seen = 0;
    logs->watch_for_text(stream.id, "ready to serve", [&] { ++seen; });
    write(stream, "not ready to ");
    run_turns(5);
    CHECK(seen == 0);
    write(stream, "serve");
    run_until([&] { return seen == 1; });
    write(stream, "\nready to serve\n");
    logs->drain(stream.id);
    CHECK(seen == 1);
}

TEST_CASE_FIXTURE(Rig, "supd's own lines go to stderr, made printable") {
    logs->configure(spec::LogFormat::text, spec::LogOverflow::block);
    logs->log("started \x1b[2J");
    run_until([&] { return error.text().ends_with(" supd started \\x1b[2J\n"); });
    CHECK(out.text().empty());
}

TEST_CASE_FIXTURE(Rig, "a child supd's lines pass through as they are") {
    logs->configure(spec::LogFormat::json, spec::LogOverflow::block);
    const auto stream = logs->open_pass_through("shop", StandardStream::error);
    REQUIRE(stream);
    write(*stream, "{}\n");
    run_until([&] { return error.text() == "{}\n"; });
}

TEST_CASE_FIXTURE(Rig, "recent lines and followers get the name and the message") {
    std::string followed;
    logs->follow(
        [&](WallTime, auto name, auto lines, auto) { followed += fmt::format("{}:{}", name, lines); });
    for (const auto& [name, lines] : {std::pair{"a", "1\n2\n"}, {"b", "3\n"}, {"a", "4\n"}}) {
        const OpenStream stream = open(name);
        write(stream, lines);
        logs->drain(stream.id);
    }
    CHECK(followed == "a:1\n2\nb:3\na:4\n");
    CHECK(messages_of(logs->replay("a", 2)) == "a:2 a:4 ");
    CHECK(messages_of(logs->replay_matching([](auto) { return true; }, 3)) == "a:2 b:3 a:4 ");
    logs->forget("a");
    CHECK(logs->recent("a", 2).empty());
}

TEST_CASE("the recent lines of one name are the newest, unbroken and bounded") {
    const std::string lines = numbered_lines(3000);
    for (const size_t batch : {100, 700, 100'000}) {
        RecentOutput recent;
        for (size_t at = 0; at < lines.size(); at += batch) recent.add("web", {}, lines.substr(at, batch));
        std::string kept;
        for (Replay replay = recent.last("web", SIZE_MAX); replay.left() > 0;)
            kept += replay.take().message + "\n";
        CHECK(lines.ends_with(kept));
        CHECK(kept.size() % 100 == 0);
        CHECK(kept.size() <= RecentOutput::bytes_per_name);
        CHECK(kept.size() > RecentOutput::bytes_per_name * 3 / 4);
    }
}

TEST_CASE("recent lines keep their order when the clock is set back, also through an upgrade") {
    RecentOutput recent;
    recent.add("a", WallTime{3h}, "1\n");
    recent.add("b", WallTime{2h}, "2\n");
    recent.add("a", WallTime{1h}, "3\n");
    RecentOutput restored;
    restored.restore(recent.save());
    for (const RecentOutput* each : {&recent, &restored}) {
        CHECK(messages_of(each->last_matching([](auto) { return true; }, 9)) == "a:1 b:2 a:3 ");
    }
}

TEST_CASE("a replay has the lines of its moment, whatever is written or forgotten afterwards") {
    RecentOutput recent;
    recent.add("a", {}, "1\n2\n");
    recent.add("b", {}, "3\n");
    recent.add("a", {}, "4\n\n");
    const Replay replay = recent.last_matching([](auto) { return true; }, 4);
    recent.add("a", {}, numbered_lines(1000));
    recent.forget("b");
    CHECK(messages_of(replay) == "a:2 b:3 a:4 a: ");
}

TEST_CASE("when all names together hold too much, the longest silent one is forgotten") {
    RecentOutput recent;
    const std::string lines = numbered_lines(320);
    for (size_t name = 0; name < 600; ++name) recent.add(std::to_string(name), {}, lines);
    CHECK(recent.last("0", 1).left() == 0);
    CHECK(recent.last("599", 1).left() == 1);
}

TEST_CASE("two failures may differ in times, addresses and labelled pids, but in no other number") {
    const auto alike = [](std::string_view one, std::string_view other) {
        return without_varying_parts(one) == without_varying_parts(other);
    };
    CHECK(alike("4021:M 9:05:07.123 # bind", "4077:M 10:05:09.001 # bind"));
    CHECK(alike("[4021] (node:4021) pid: 4021", "[4077] (node:4077) pid: 4077"));
    CHECK(alike("<App at 0x7f3a5c0012d0>", "<App at 0x7f99b2e4aa10>"));
    CHECK_FALSE(alike("app.js:120:5", "app.js:121:5"));
    CHECK_FALSE(alike("try [1]", "try [2]"));
    CHECK_FALSE(alike("error 0x80070005", "error 0x80070002"));
    CHECK_FALSE(alike("at 12:30", "at 12:31"));
}

}  // namespace
}  // namespace supd::logs
