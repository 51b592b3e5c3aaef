#include <doctest/doctest.h>

#include "supctl/client/json.hpp"
#include "supctl/views/graph.hpp"
#include "supctl/views/log_line.hpp"
#include "supctl/views/metrics.hpp"
#include "supctl/views/status.hpp"

using namespace supctl;

namespace {

Tree tree_of(std::string_view status) {
    auto tree = parse_tree(status);
    REQUIRE(tree);
    return *tree;
}

bool contains(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

}  // namespace

TEST_CASE("status draws the tree in order, with what there is to say of each child") {
    const Tree tree = tree_of(R"({
        "name": "root", "state": "running", "pid": null, "strategy": "rest_for_one", "uptime": 3700.2,
        "children": [
            {"name": "web", "state": "running", "strategy": "one_for_one", "intensity": 5, "period": 10,
             "recent_restarts": 2, "children": [
                {"name": "app", "state": "restarting", "restarts": 2, "reason": "exited 3", "next_try": 0.25}]},
            {"name": "café", "state": "running", "pid": 4211, "uptime": 5.7, "restarts": 1, "reason": "exited 1",
             "newer": {"name": "ignored", "children": [{"name": "too"}]}}]})");

    CHECK(draw_status(tree, {}) ==
          "NAME       STATE           PID  UPTIME  RESTARTS\n"
          "root       running           -    1h1m         0  rest_for_one\n"
          "|- web     running           -       -         0  one_for_one; 2 of 5 restarts in 10s\n"
          "|  `- app  restarting        -       -         2  exited 3; next try in 250ms\n"
          "`- café    running        4211      5s         1  last run exited 1\n");
    CHECK(
        contains(draw_status(tree, {.colour = true, .unicode = true}), "└─ café    \033[32mrunning\033[0m"));
}

TEST_CASE("a brief worker has the other fields of the one before it, unless it gives its own") {
    const auto table = draw_status(R"({"name": "root", "state": "running", "children": [
        ["café", 4211, 1, 5, {"reason": "exited 1"}],
        {"name": "pool", "state": "running", "instances": 4, "children": [
            ["job@1", 70, 0, 61],
            ["job@2", 71, 0, 61, {"status_text": "idle"}],
            ["job@3", null, 2, null, {"state": "failed", "reason": "exited 3"}],
            ["job@4", null, 0, null]]},
        ["web", 72, 0, 5]]})",
                                   {});

    REQUIRE(table);
    CHECK(*table ==
          "NAME         STATE        PID  UPTIME  RESTARTS\n"
          "root         running        -       -         0\n"
          "|- café      running     4211      5s         1  last run exited 1\n"
          "|- pool      running        -       -         0  2 of 4 running\n"
          "|  |- job@1  running       70    1m1s         0\n"
          "|  |- job@2  running       71    1m1s         0  says \"idle\"\n"
          "|  |- job@3  failed         -       -         2  exited 3\n"
          "|  `- job@4  failed         -       -         0  exited 3\n"
          "`- web       running       72      5s         0\n");
}

TEST_CASE("a user's text stays text in every view") {
    const Tree tree =
        tree_of(R"({"name": "a\"b\\c<d>\n", "state": "running", "status_text": "\u001b[2J\u009b"})");

    CHECK(contains(draw_status(tree, {}), R"(says "\x1b[2J\u009b")"));
    CHECK(contains(draw_graphviz(tree), R"(label="a\"b\\c<d>\\n")"));
    CHECK(contains(draw_mermaid(tree), R"((["a#34;b#92;c#60;d#62;#92;n"]))"));
    CHECK(contains(metrics_text(tree), R"({name="a\"b\\c<d>\\n",type="worker"} 0)"));
}

TEST_CASE("a supervisor process is filled with its own tree, under names that address its children") {
    const auto fetch = [](const std::string& socket) -> Result<std::string> {
        if (socket == "@hung") return Error{"no answer"};
        return std::string{
            R"({"name":"root","strategy":"one_for_all","children":[{"name":"a","links":["b"]}]})"};
    };
    const Tree tree = tree_of(expand_processes(
        R"({"name":"root","children":[{"name":"sub","pid":7,"socket":"@sub","children":[]},
                                      {"name":"other","state":"running","socket":"@hung","children":[]}]})",
        fetch));

    REQUIRE(tree.size() == 4);
    CHECK(tree[1].pid == 7);
    CHECK(tree[1].strategy == "one_for_all");
    CHECK(tree[2].name == "sub/a");
    CHECK(tree[2].links == std::vector<std::string>{"sub/b"});
    CHECK(tree[3].unreachable == "no answer");
}

TEST_CASE("an answer that is not a tree is an error") {
    for (const char* answer : {"", "3", "[{}]", R"({"name": "cut short)"}) CHECK_FALSE(parse_tree(answer));
}

TEST_CASE("a line of a supervisor process is not stamped twice") {
    const auto shown = [](std::string_view message) {
        const LogLine line =
            LogLine::of(Json{fmt::format(R"({{"time":"10:01Z","name":"sub","message":"{}"}})", message)});
        return std::vector{line.time, line.name, line.message};
    };
    CHECK(shown("10:00Z sub/x hello there") == std::vector<std::string>{"10:00Z", "sub/x", "hello there"});
    CHECK(shown("10:00Z other hello") == std::vector<std::string>{"10:01Z", "sub", "10:00Z other hello"});
}
