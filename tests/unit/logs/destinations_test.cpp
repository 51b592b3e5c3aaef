#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

#include "support.hpp"

namespace supd::logs {
namespace {

size_t lines_in(std::string_view text) { return static_cast<size_t>(std::ranges::count(text, '\n')); }

TEST_CASE_FIXTURE(Rig, "a file rotates between lines, and keeps the newest") {
    const OpenStream stream = open("web", file("new/log", 8, 2));
    write(stream, "111\n222\n333\n444\n555\nlonger than the limit\n777\n");
    logs->drain(stream.id);
    await_content("new/log", "777\n");
    CHECK(content("new/log.1") == "longer than the limit\n");
    CHECK(content("new/log.2") == "555\n");
    CHECK(content("new/log.3") == "absent");
}

TEST_CASE_FIXTURE(Rig, "workers share a file, and a later run counts what is in it") {
    for (const char* name : {"one", "two", "six"}) {
        OpenStream stream = open(name, file("log", 8, 0));
        write(stream, name);
        stream.write_end.reset();
        logs->drain(stream.id);
        if (name == std::string_view{"two"}) await_content("log", "one\ntwo\n");
    }
    await_content("log", "six\n");
    CHECK(content("log.1") == "absent");
}

TEST_CASE_FIXTURE(Rig, "a file that cannot be rotated grows, and supd says so once") {
    std::filesystem::create_directories(directory + "/log.1/full");
    const OpenStream stream = open("web", file("log", 4, 1));
    for (const char* line : {"111\n", "222\n", "333\n"}) {
        write(stream, line);
        logs->drain(stream.id);
    }
    logs->finish();
    CHECK(content("log") == "111\n222\n333\n");
    CHECK(mentions(error.text(), "cannot rotate log file"));
    CHECK(lines_in(error.text()) == 1);
}

TEST_CASE_FIXTURE(Rig, "a full disk loses lines, which are counted and reported") {
    const OpenStream stream = open("web", {spec::Output::Kind::file, "/dev/full"});
    write(stream, "a\nb\n");
    logs->finish();
    CHECK(logs->lines_lost() == 2);
    CHECK(mentions(error.text(), "lost 2 lines of output to /dev/full: No space left on device"));
}

TEST_CASE_FIXTURE(Rig, "a FIFO with no reader holds nothing up, and a late reader gets what was queued") {
    REQUIRE(::mkfifo(file("fifo").path.c_str(), 0600) == 0);
    const OpenStream stream = open("web", file("fifo"));
    write(stream, numbered_lines(20'000));
    logs->drain(stream.id);
    REQUIRE(logs->lines_lost() > 0);
    REQUIRE(logs->lines_lost() < 20'000);

    Pipe late;
    late.reader.reset(::open(file("fifo").path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    run_until([&] { return late.text().size() == 100 * (20'000 - logs->lines_lost()); });
    CHECK(late.text().starts_with(numbered_lines(1000)));
}

TEST_CASE_FIXTURE(Rig, "a closed stdout loses lines, and the worker runs on") {
    out.reader.reset();
    const OpenStream stream = open("web");
    write(stream, numbered_lines(3000));
    logs->drain(stream.id);
    CHECK(logs->lines_lost() == 3000);
}

TEST_CASE_FIXTURE(Rig, "under block, an unread stdout stops its writers alone, and loses nothing") {
    SUBCASE("a pipe") {}
    SUBCASE("a socket") {
        int ends[2];
        REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
        out.reader.reset(ends[0]);
        ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
        ::dup2(UniqueFd{ends[1]}.get(), out.writer.get());
    }
    const OpenStream flood = open("flood");
    const std::string lines = numbered_lines(30'000);
    std::string_view rest = lines;
    for (int turn = 0; turn < 200; ++turn) {
        offer(flood, rest);
        run_turns(2);
    }
    CHECK(rest.size() > lines.size() / 3);
    CHECK((::fcntl(out.writer.get(), F_GETFL) & O_NONBLOCK) == 0);

    const OpenStream filed = open("filed", file("log"));
    const OpenStream starting = open("starting");
    bool ready = false;
    logs->watch_for_text(starting.id, "up", [&] { ready = true; });
    write(filed, "here\n");
    write(starting, "up");
    run_until([&] { return ready && content("log") == "here\n"; });

    run_until([&] {
        offer(flood, rest);
        return out.text().size() >= lines.size();
    });
    CHECK((out.text() == lines));
    CHECK(logs->lines_lost() == 0);
}

TEST_CASE_FIXTURE(Rig, "under drop, each line is either delivered whole or counted") {
    logs->configure(spec::LogFormat::raw, spec::LogOverflow::drop);
    const OpenStream flood = open("flood");
    write(flood, numbered_lines(40'000));
    CHECK(logs->lines_lost() > 0);
    run_until([&] { return out.text().size() == 100 * (40'000 - logs->lines_lost()); });
    CHECK(out.text().size() == 100 * lines_in(out.text()));
    logs->finish();
    CHECK(mentions(error.text(), "of output to stdout: its reader is too slow"));
}

TEST_CASE_FIXTURE(Rig, "at its exit supd abandons a stdout that does not move") {
    const OpenStream stream = open("web");
    write(stream, numbered_lines(1000));
    logs->finish();
    CHECK(logs->lines_lost() > 0);
    CHECK(lines_in(out.text()) + logs->lines_lost() == 1000);
    CHECK(mentions(error.text(), "nothing read it for 2s"));
}

TEST_CASE_FIXTURE(Rig, "an upgrade keeps streams, files, half lines, queued lines and recent lines") {
    const OpenStream web = open("web");
    const OpenStream db = open("db", file("log"));
    const std::string lines = numbered_lines(1000);
    write(db, "half");
    write(web, lines);
    run_turns(5);

    Saved saved = logs->save();
    REQUIRE(!saved.unsent_stdout.empty());
    for (SavedStream& stream : saved.streams) stream.fd = ::dup(stream.fd);
    for (SavedFile& kept : saved.files) kept.fd = ::dup(kept.fd);
    logs = new_logs();
    logs->configure(spec::LogFormat::raw, spec::LogOverflow::block);
    REQUIRE(logs->restore(saved));
    CHECK(logs->recent("web", 1).size() == 1);

    write(db, " a line\n");
    run_until([&] { return out.text() == lines && content("log") == "half a line\n"; });
}

TEST_CASE_FIXTURE(Rig, "a prepared file is open before its stream is, and the answer comes from the loop") {
    int answers = 0;
    const auto count = [&](const Result<>& opened) { answers += opened ? 1 : 0; };
    const FileHandle first = logs->prepare_file(file("new/log"), count);
    run_until([&] { return answers == 1; });
    const FileHandle second = logs->prepare_file(file("new/log"), count);
    const FileHandle capture = logs->prepare_file({}, count);
    CHECK(answers == 1);
    run_until([&] { return answers == 3; });

    std::filesystem::rename(directory + "/new", directory + "/moved");
    write(open("web", file("new/log")), "line\n");
    await_content("new/log", "line\n");
    CHECK(content("moved/log").empty());
}

TEST_CASE_FIXTURE(Rig, "preparing a file reports a failure, except to a handle that is gone") {
    std::string message;
    std::ignore = logs->prepare_file(file(""), [](const Result<>&) { FAIL("it was cancelled"); });
    FileHandle handle = logs->prepare_file(file(""), [&](const Result<>& opened) {
        handle = {};
        message = opened.error().message;
    });
    run_until([&] { return !message.empty(); });
    CHECK(message == "cannot open log file " + directory + "/: Is a directory");
}

TEST_CASE_FIXTURE(Rig, "after a crash the pipes keep their ids, and their files are reopened and rotated") {
    const OpenStream web = open("web");
    const OpenStream db = open("db", file("log", 8, 1));
    {
        // A thread that was still opening the file could take the number of a pipe that is closed below.
        bool is_open = false;
        const FileHandle handle =
            logs->prepare_file(file("log", 8, 1), [&](const Result<>&) { is_open = true; });
        run_until([&] { return is_open; });
    }
    std::vector<SavedStream> streams{*logs->describe(web.id), *logs->describe(db.id)};
    const UniqueFd copies[] = {UniqueFd{::dup(streams[0].fd)}, UniqueFd{::dup(streams[1].fd)}};
    logs = new_logs();
    logs->configure(spec::LogFormat::raw, spec::LogOverflow::block);
    for (const size_t each : {0, 1}) REQUIRE(::dup2(copies[each].get(), streams[each].fd) >= 0);
    REQUIRE(write_all(db.write_end.get(), "111\n222\n333\n"));
    REQUIRE(write_all(web.write_end.get(), "unfinished"));
    streams.insert(streams.begin(), {{streams[0].fd, 0, "older", "/dev/stdout"},
                                     {out.writer.get(), 0, "ended", "/dev/stdout"}});

    logs->recover({.streams = streams, .last_serial = 2});
    logs->drain(web.id);
    CHECK(out.text() == "unfinished\n");
    CHECK(logs->describe(web.id)->name == "web");
    await_content("log", "333\n");
    CHECK(content("log.1") == "111\n222\n");
    CHECK(logs->describe(open("next").id)->serial == 3);
}

}  // namespace
}  // namespace supd::logs
