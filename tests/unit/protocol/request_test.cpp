#include "supd/protocol/request.hpp"

#include <doctest/doctest.h>

#include <fstream>

#include "supd/base/text.hpp"

using namespace supd;
using protocol::encode;
using protocol::parse_request;

namespace {

template <typename Visit, typename... Bodies>
void visit_alternatives(const std::variant<Bodies...>&, const Visit& visit) {
    (visit(Bodies{}), ...);
}

template <typename Visit>
void for_each_request_type(const Visit& visit) {
    visit_alternatives(request::Any{}, visit);
}

// Each gives a field a value that is not its default.
void change(std::string_view, bool& value) { value = !value; }
void change(std::string_view key, uint32_t& value) { value += static_cast<uint32_t>(key.size()); }
void change(std::string_view key, std::vector<std::string>& value) {
    value =
        key == "env" ? std::vector<std::string>{"A=b=c", "D="} : std::vector{std::string{key}, std::string{}};
}
void change(std::string_view, uint64_t& value) { value = UINT64_MAX; }
void change(std::string_view key, std::string& value) {
    value = key == "signal"  ? "HUP"
            : key == "since" ? "90s"
            : key == "keys"  ? "00ff"
                             : fmt::format("{}\n\"é\\", key);
}
void change(std::string_view, request::Id& value) { value.json = R"("a\n")"; }
template <NamedEnum Enum>
void change(std::string_view, Enum& value) {
    value = static_cast<Enum>((static_cast<size_t>(value) + 1) % enum_names<Enum>.size());
}

// The "fields" cell in the command's row of the manual's table, if it has a row.
std::optional<std::string> documented_fields(std::string_view command) {
    std::ifstream manual{SOURCE_DIR "/docs/protocol.md"};
    REQUIRE(manual);
    bool in_commands = false;
    for (std::string line; std::getline(manual, line);) {
        if (line.starts_with("## ")) in_commands = line == "## Commands";
        const auto cells = split(line, '|');
        if (!in_commands || !line.starts_with('|') || cells.size() < 3) continue;
        const size_t first = cells[0].empty() ? 1 : 0;
        if (cells[first].find(fmt::format("`{}`", command)) != std::string::npos) {
            return std::string{cells[first + 1]};
        }
    }
    return std::nullopt;
}

}  // namespace

TEST_CASE("every field of every request survives encode and parse") {
    for_each_request_type([]<typename Body>(Body body) {
        for_each_field(body, [](std::string_view key, auto& value) { change(key, value); });
        const std::string line = encode({.body = body, .wait = false, .progress = true, .id = {"-7"}});
        CAPTURE(line);
        CHECK(line.find('\n') == line.size() - 1);
        const auto parsed = parse_request(line);
        REQUIRE(parsed);
        CHECK_FALSE(parsed->wait);
        CHECK(parsed->progress);
        CHECK(parsed->id.json == "-7");
        REQUIRE(std::holds_alternative<Body>(parsed->body));
        if constexpr (!std::is_empty_v<Body>) {
            CHECK((std::get<Body>(parsed->body).field_values() == body.field_values()));
        }
    });
}

TEST_CASE("docs/protocol.md lists every request and field, and marks the optional fields") {
    for_each_request_type([]<typename Body>(Body body) {
        const std::string command{Body::command};
        const auto documented = documented_fields(command);
        REQUIRE_MESSAGE(documented, "the table of commands has no row for ", command);
        const auto required = split(Body::required, ' ');
        for_each_field(body, [&](std::string_view key, const auto&) {
            const bool is_required = std::ranges::find(required, key) != required.end();
            const std::string field = fmt::format("`{}{}`", key, is_required ? "" : "?");
            CHECK_MESSAGE(documented->find(field) != std::string::npos, command, "'s row lacks ", field);
        });
    });
}

TEST_CASE("a default value is sent only if the field is required") {
    CHECK(encode({request::Logs{}}) == "{\"version\":1,\"command\":\"logs\"}\n");
    CHECK(encode({request::Logs{.lines = 0}}) == "{\"version\":1,\"command\":\"logs\",\"lines\":0}\n");
    CHECK(encode({request::Scale{.pool = "jobs"}}) ==
          "{\"version\":1,\"command\":\"scale\",\"pool\":\"jobs\",\"count\":0}\n");
    CHECK(encode({request::Plan{.name = "db"}}) ==
          "{\"version\":1,\"command\":\"plan\",\"action\":\"crash\",\"name\":\"db\"}\n");
}

TEST_CASE("a field that is left out has its default value") {
    const auto parsed = parse_request(R"({"version": 1, "command": "logs"})");
    REQUIRE(parsed);
    CHECK(parsed->wait);
    CHECK_FALSE(parsed->progress);
    CHECK(std::get<request::Logs>(parsed->body).lines == 100);
}

TEST_CASE("the id of a refused request is read if it can be") {
    const auto id_in = [](std::string_view line) { return protocol::read_request_id(line).json; };
    CHECK(id_in(R"({"command": "stpo", "request_id": 18446744073709551615})") == "18446744073709551615");
    CHECK(id_in(R"({"request_id": "\u0061", "command": )") == R"("a")");
    CHECK(id_in(R"({"name": "\u0000", "request_id": 0})") == "0");
    CHECK(id_in(R"({"request_id": ""})") == R"("")");
    CHECK(id_in(R"({"inner": {"request_id": 1}})").empty());
    CHECK(id_in(R"({"request_id": 18446744073709551616})").empty());
    CHECK(id_in(fmt::format(R"({{"request_id": "{}"}})", std::string(257, 'x'))).empty());
}

TEST_CASE("a bad request is refused with its cause") {
    const std::pair<std::string_view, std::string_view> cases[] = {
        {R"([1])", "not a JSON object"},
        {R"({"command": "ping"})", R"(needs "version")"},
        {R"({"version": 1, "command": "stpo"})", R"(did you mean "stop"?)"},
        {R"({"version": 1, "command": "stop"})", R"(needs the field "names")"},
        {R"({"version": 1, "command": "stop", "names": "a"})", "must be a list of strings"},
        {R"({"version": 1, "command": "stop", "names": []})", R"("names" cannot be empty)"},
        {R"({"version": 1, "command": "stop", "names": ["a\u0000"]})", "NUL"},
        {R"({"version": 1, "command": "stop", "forse": true})", R"(no field "forse"; did you mean "force"?)"},
        {R"({"version": 1, "command": "scale", "pool": "p", "count": -1})", "whole number"},
        {R"({"version": 1, "command": "spawn", "pool": "p", "env": ["A"]})", R"(NAME=VALUE, not "A")"},
        {R"({"version": 1, "command": "spawn", "pool": "p", "env": ["=1"]})", R"(NAME=VALUE, not "=1")"},
        {R"({"version": 1, "command": "events", "from_sequence": -1})", "whole number"},
        {R"({"version": 1, "command": "link", "names": ["a"]})", "two names"},
        {R"({"version": 1, "command": "why", "name": "a", "name": "b"})", "given twice"},
        {R"({"version": 1, "command": "wait", "name": "a", "state": 1})", R"("state" must be a string)"},
        {R"({"version": 1, "command": "plan", "action": "x"})", R"(stop, restart or shutdown, not "x")"},
        {R"({"version": 1, "command": "plan", "action": "stop"})", "plan stop takes a name"},
        {R"({"version": 1, "command": "plan", "action": "shutdown", "name": "a"})", "takes no name"},
        {R"({"version": 1, "command": "ping", "request_id": 1.5})", "or a whole number"},
        {R"({"version": 1, "command": "ping", "request_id": null})", "or a whole number"},
        {R"({"version": 1, "command": "cancel"})", R"(needs the field "target")"},
        {R"({"version": 1, "command": "cancel", "target": ["a"]})", R"("target" must be a string)"},
    };
    for (const auto& each : cases) {
        const auto parsed = parse_request(each.first);
        REQUIRE_FALSE(parsed);
        CHECK_MESSAGE(parsed.error().message.find(each.second) != std::string::npos, parsed.error().message);
    }
}
