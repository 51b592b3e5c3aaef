#include <doctest/doctest.h>

#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/spec/address.hpp"
#include "supd/spec/diff.hpp"

using namespace supd;
using namespace supd::spec;

namespace {

ChildPtr root_of(std::string_view text) {
    const config::Loaded loaded = config::parse(text);
    REQUIRE_MESSAGE(loaded.tree, loaded.report);
    return loaded.tree.value_or(Tree{}).root;
}

}  // namespace

TEST_CASE("a diff lists the removals first, then each change in start order") {
    const ChildPtr before = root_of(R"(
        supervisor.root.children = ["a", "b", "c", "gone", "pool"]
        supervisor.pool = { strategy = "simple_one_for_one", children = ["w"], instances = 1 }
        worker = { a.command = "a", b.command = "b", c.command = "c", gone.command = "x", w.command = "w" })");
    const ChildPtr after = root_of(R"(
        supervisor.root.children = ["b", "a", "new", "pool"]
        supervisor.new.children = ["c"]
        supervisor.pool = { strategy = "simple_one_for_one", children = ["w"], instances = 3 }
        worker = { a.command = "a2", b = { command = "b", shutdown = "1s" }, c.command = "c", w.command = "w" })");
    std::vector<std::string> lines;
    for (const Change& change : diff(*before, *after)) lines.push_back(change.text);
    CHECK(join(lines, "; ") ==
          "remove gone; reorder root's children, with no restart; update b, with no restart; "
          "restart a: its command changed; add new to root; move c from root to new; scale pool from 1 to 3");
    CHECK(diff(*before, *before).empty());
}

TEST_CASE("a restart names the keys that call for it, and no others") {
    const ChildPtr before = root_of("worker.web = { command = 'a' }");
    const ChildPtr after = root_of(
        "worker.web = { command = 'a', user = 'www', env.A = '1', stderr = 'null', stop_signal = 'INT' }");
    const std::vector<Change> changes = diff(*before, *after);
    REQUIRE(changes.size() == 1);
    CHECK(changes[0].text == "restart web: its env, user and stderr changed");
}

TEST_CASE("sequential stops add up, and parallel stops do not") {
    const ChildPtr root = root_of(R"(
        supervisor.pool = { strategy = "simple_one_for_one", children = ["w"], instances = 30 }
        worker = { w = { command = "w", shutdown = "2s" }, a = { command = "a", shutdown = "3s" } })");
    CHECK(longest_stop(*root) == 5s);
    CHECK(size_of(*root) == 33);
}

TEST_CASE("backoff doubles from min to max, and cannot overflow") {
    CHECK(backoff_delay({}, 0) == 0s);
    CHECK(backoff_delay({}, 1) == 100ms);
    CHECK(backoff_delay({}, 4) == 800ms);
    CHECK(backoff_delay({}, UINT32_MAX) == 30s);
    CHECK(backoff_delay({1s, forever}, 1000) == forever);
}

TEST_CASE("a pool's default limit grows with its instances") {
    CHECK(intensity_of({}, 10) == 5);
    CHECK(intensity_of({.strategy = Strategy::simple_one_for_one}, 0) == 5);
    CHECK(intensity_of({.strategy = Strategy::simple_one_for_one}, 10) == 50);
    CHECK(intensity_of({.strategy = Strategy::simple_one_for_one, .intensity = 2}, 10) == 2);
}

TEST_CASE("a name must be usable in an address, as a command-line argument and as a directory") {
    for (const char* good : {"web", "my app", "café", "a.b-c"}) CHECK(!name_problem(good));
    for (const char* bad : {"", "a@1", "a/b", "-x", "..", " a", "a\x1b"}) CHECK(name_problem(bad));
}

TEST_CASE("an instance's ID and arguments arrive as they are") {
    const Command command{{"serve", std::string{"--id="} + instance_placeholder}};
    CHECK(join(arguments_of(command, "7", {"a b", "$x"}), "|") == "serve|--id=7|a b|$x");
}

TEST_CASE("addresses and URLs") {
    CHECK(parse_host_port("[::1]:80")->host == "::1");
    for (const char* bad : {"80", "::1:80", "h:0", "h:65536"}) CHECK(!parse_host_port(bad));
    const Result<HttpUrl> url = parse_http_url("http://example.org?x#y");
    CHECK(url->server.port == 80);
    CHECK(url->path == "/?x");
    for (const char* bad : {"https://h/", "http://u:p@h/", "http:///", "h/x"}) CHECK(!parse_http_url(bad));
}
