#include <doctest/doctest.h>

#include <csignal>

#include "supd/base/files.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/base/time.hpp"

using namespace supd;

TEST_CASE("a duration has units, and a bare number is shown in both of its readings") {
    CHECK(*parse_duration("1m 30s") == 90s);
    CHECK(*parse_duration("1.5S") == 1500ms);
    CHECK(*parse_duration("0") == 0s);
    CHECK(parse_duration("500").error().message ==
          R"(500 has no unit; write "500ms" for milliseconds or "500s" for seconds)");
    for (const char* bad : {"", "s", "-1s", "1x", "1s2", "1.2.3s", "99999d"}) CHECK(!parse_duration(bad));
}

TEST_CASE("times are written for people") {
    CHECK(format_duration(250ms) == "250ms");
    CHECK(format_duration(1550ms) == "1.5s");
    CHECK(format_duration(25h + 1s) == "1d1h");
    CHECK(format_duration(forever) == "infinity");
    CHECK(format_wall_time(std::chrono::system_clock::time_point{951'782'400'007ms}) ==
          "2000-02-29T00:00:00.007Z");
}

TEST_CASE("a wait of forever ends never") { CHECK(after(Time{1s}, forever) == never); }

TEST_CASE("each signal's name reads back, in any spelling") {
    for (const std::string& name : signal_names()) CHECK(signal_name(*parse_signal(name)) == name);
    CHECK(*parse_signal("sigterm") == SIGTERM);
    CHECK(*parse_signal("9") == SIGKILL);
    CHECK(!parse_signal("0"));
    CHECK(parse_signal("TREM").error().message.ends_with(R"(did you mean "TERM"?)"));
}

TEST_CASE("a suggestion is made for a slip, and not for another word") {
    const std::vector<std::string> keys{"command", "restart", "start_timeout"};
    CHECK(closest("comand", keys) == "command");
    CHECK(closest("Start-Time", keys) == "start_timeout");
    CHECK(!closest("colour", keys));
}

TEST_CASE("lists and counts read as words") {
    CHECK(list_in_words({"a", "b", "c"}, "or") == "a, b or c");
    CHECK(list_in_words({"a", "b", "c", "d"}, "and", 2) == "a, b and 2 more");
    CHECK(count_of(1, "restart") == "1 restart");
    CHECK(!parse_number<uint8_t>("256"));
}

TEST_CASE("text stays text in a terminal, in JSON and in a shell") {
    CHECK(printable("é\n\x1b[0m\xc2\x9b") == R"(é\n\x1b[0m\u009b)");
    CHECK(JsonWriter{}.value("\"\n\xff").text() == "\"\\\"\\n\xef\xbf\xbd\"");
    CHECK(shell_quote("it's $x") == R"('it'\''s $x')");
    CHECK(shell_quote("") == "''");
}

TEST_CASE("a file is read whole, up to a limit, even if it has no size") {
    CHECK(read_file("/proc/self/status", 1 << 20)->starts_with("Name:"));
    CHECK(read_file("/dev/zero", 1000).error().code == EFBIG);
    CHECK(read_file("/no/such/file", 1000).error().message ==
          "cannot read /no/such/file: No such file or directory");
}
