#include <doctest/doctest.h>

#include "supd/protocol/lines.hpp"
#include "supd/protocol/request.hpp"
#include "supd/protocol/socket.hpp"

using namespace supd::protocol;

TEST_CASE("a request is read back as it was written") {
    const std::vector<Request> requests{
        {.verb = Verb::status},
        {.verb = Verb::stop, .wait = false, .progress = true, .names = {"a", "b"}, .force = true},
        {.verb = Verb::spawn, .pool = "jobs", .id = "x", .args = {"", "two\nlines", "\"é\\"}},
        {.verb = Verb::scale, .pool = "jobs", .count = 0},
        {.verb = Verb::logs, .lines = 0, .follow = true},
        {.verb = Verb::plan, .action = "shutdown"},
    };
    for (const Request& request : requests) {
        const std::string line = encode(request);
        CAPTURE(line);
        CHECK(line.find('\n') == line.size() - 1);
        const auto read = parse_request(line);
        REQUIRE(read);
        CHECK(*read == request);
    }
}

TEST_CASE("a bad request is refused with its cause") {
    const std::pair<std::string_view, std::string_view> cases[] = {
        {R"([1])", "not a JSON object"},
        {R"({"command": "ping"})", R"(needs "version")"},
        {R"({"version": 1, "command": "stpo"})", R"(did you mean "stop"?)"},
        {R"({"version": 1, "command": "stop"})", R"(needs the field "names")"},
        {R"({"version": 1, "command": "stop", "names": "a"})", "must be a list of strings"},
        {R"({"version": 1, "command": "stop", "names": ["a\u0000"]})", "NUL"},
        {R"({"version": 1, "command": "scale", "pool": "p", "count": -1})", "whole number"},
        {R"({"version": 1, "command": "link", "names": ["a"]})", "two names"},
        {R"({"version": 1, "command": "why", "name": "a", "name": "b"})", "given twice"},
    };
    for (const auto& each : cases) {
        const auto read = parse_request(each.first);
        REQUIRE_FALSE(read);
        CHECK_MESSAGE(read.error().message.find(each.second) != std::string::npos, read.error().message);
    }
}

TEST_CASE("each kind of line gives back what was put in it") {
    const auto holds = [](std::string line, Line::Kind kind, std::string_view json) {
        line.pop_back();
        return open_line(line).kind == kind && open_line(line).json == json;
    };
    CHECK(holds(reply_line(R"({"a":{}})"), Line::Kind::reply, R"({"a":{}})"));
    CHECK(holds(failure_line(ErrorCode::denied, "no"), Line::Kind::failure,
                R"({"code":"denied","message":"no"})"));
    CHECK(holds(progress_line("soon"), Line::Kind::progress, R"("soon")"));
    CHECK(holds(item_line("{}"), Line::Kind::item, "{}"));
    CHECK(holds(missed_line(7), Line::Kind::missed, "7"));
    CHECK(open_line(R"({"newer":1})").kind == Line::Kind::unknown);
}

TEST_CASE("a socket's path is refused rather than cut short") {
    CHECK(socket_address(std::string(107, 'x')));
    CHECK_FALSE(socket_address(std::string(108, 'x')));
    CHECK_FALSE(socket_address("@"));
}
