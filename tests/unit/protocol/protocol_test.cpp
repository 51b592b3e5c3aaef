#include <doctest/doctest.h>

#include "supd/protocol/lines.hpp"
#include "supd/protocol/socket.hpp"

using namespace supd::protocol;

TEST_CASE("each kind of line gives back what was put in it") {
    const auto holds = [](std::string line, Line::Kind kind, std::string_view json) {
        line.pop_back();
        return parse_line(line).kind == kind && parse_line(line).json == json;
    };
    CHECK(holds(reply_line(R"({"a":{}})"), Line::Kind::reply, R"({"a":{}})"));
    CHECK(holds(failure_line(ErrorCode::denied, "no"), Line::Kind::failure,
                R"({"code":"denied","message":"no"})"));
    CHECK(holds(progress_line("soon"), Line::Kind::progress, R"("soon")"));
    CHECK(holds(item_line("{}"), Line::Kind::item, "{}"));
    CHECK(holds(missed_line(7), Line::Kind::missed, "7"));
    CHECK(parse_line(R"({"newer":1})").kind == Line::Kind::unknown);
}

TEST_CASE("a socket's path is refused rather than cut short") {
    CHECK(socket_address(std::string(107, 'x')));
    CHECK_FALSE(socket_address(std::string(108, 'x')));
    CHECK_FALSE(socket_address("@"));
}
