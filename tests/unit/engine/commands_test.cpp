#include "story.hpp"

using namespace supd;
using namespace supd::test;

namespace {

spec::ChildPtr worker_to_add(const std::string& name, const std::string& keys = "") {
    const auto child =
        config::parse_worker(name, "command = 'true'\n" + keys, "/", *spec::empty_tree().defaults);
    REQUIRE(child);
    return *child;
}

std::string pool_file(int instances) {
    return fmt::format(
        "supervisor.pool = {{ strategy = 'simple_one_for_one', children = ['w'], instances = {} }}\n"
        "worker.w = {{ ready = 'notify', restart = 'transient' }}",
        instances);
}

}  // namespace

TEST_CASE("stopped by hand stays stopped, until a command names it or a supervisor above") {
    Story story{abc("strategy = 'one_for_all'")};
    story.boot();
    CHECK(story.order({.verb = Verb::stop, .names = {"b"}}) == "stop b, ok");
    CHECK(story.crash("c") == "stop a, start a, start c");
    CHECK(story.order({.verb = Verb::start, .names = {"root"}}) == "start b, ok");
}

TEST_CASE("commands are goals") {
    Story story{abc("")};
    story.boot();
    CHECK(story.order({.verb = Verb::start, .names = {"a"}}) == "ok");
    CHECK(story.order({.verb = Verb::stop, .names = {"a", "c"}}) == "stop c, stop a, ok");
    CHECK(story.order({.verb = Verb::stop, .names = {"a"}}) == "ok");
    CHECK(story.order({.verb = Verb::restart, .names = {"b", "a"}}) == "stop b, start a, start b, ok");
}

TEST_CASE("a start by hand that fails is reported, and neither tried again nor counted") {
    Story story{abc("intensity = 0")};
    story.boot();
    story.next("a", missing);
    CHECK(story.order({.verb = Verb::restart, .names = {"a"}}) == "stop a, start a, error");
    CHECK(story.status("a") == "failed");
    CHECK(story.status("root") == "running");
}

TEST_CASE("a stop interrupts a start and a backoff, and a start cuts a backoff short") {
    Story story{abc("backoff = { min = '5s', max = '5s' }")};
    story.boot();
    story.crash("a");
    story.crash("a", 1s);
    CHECK(story.status("a") == "restarting");
    SUBCASE("stop") { CHECK(story.order({.verb = Verb::stop, .names = {"a"}}) == "ok"); }
    SUBCASE("start") {
        story.next("a", never_ready);
        CHECK(story.order({.verb = Verb::start, .names = {"a"}}, 1s) == "start a");
        CHECK(waiting_for(story.state(), 1, story.now()) == "a to be ready");
        CHECK(story.order({.verb = Verb::stop, .names = {"a"}}) == "error, stop a, ok");
    }
}

TEST_CASE("a worker that is restarted in mid-boot keeps its place in the order") {
    Story story{abc("")};
    story.next("b", never_ready);
    story.always("b", slow);
    story.boot(1s);
    CHECK(story.order({.verb = Verb::restart, .names = {"b"}}) == "stop b, start b, [1s] start c, ok");
}

TEST_CASE("a forced stop releases an earlier one that hangs") {
    Story story{"worker.a = { shutdown = 'infinity' }"};
    story.always("a", deaf);
    story.boot();
    CHECK(story.order({.verb = Verb::stop, .names = {"a"}}) == "stop a");
    CHECK(story.order({.verb = Verb::stop, .names = {"a"}, .force = true}) == "kill a, ok, ok");
}

TEST_CASE("restart --cascade takes the siblings that a crash would, and does not count") {
    Story story{abc("strategy = 'rest_for_one', intensity = 0")};
    story.boot();
    CHECK(story.order({.verb = Verb::restart, .names = {"b"}, .cascade = true}) ==
          "stop c, stop b, start b, start c, ok");
}

TEST_CASE("supd outlives a stop or restart of root") {
    Story story{"worker.a = {}"};
    story.boot();
    CHECK(story.order({.verb = Verb::restart, .names = {"root"}}) == "stop a, start a, ok");
    CHECK(story.order({.verb = Verb::stop, .names = {"root"}}) == "stop a, ok");
    CHECK(story.order({.verb = Verb::start, .names = {"a"}}) == "error");
    CHECK(story.said("start root first"));
    CHECK(story.order({.verb = Verb::shutdown}) == "exit 0, ok");
}

TEST_CASE("a command with one wrong name does nothing, and suggests the right one") {
    Story story{"worker.web = {}\nworker.db = {}"};
    story.boot();
    CHECK(story.order({.verb = Verb::stop, .names = {"db", "wbe"}}) == "error");
    CHECK(story.said(R"(did you mean "web"?)"));
}

TEST_CASE("an added child comes last, and is lost when its supervisor restarts") {
    Story story{"supervisor.web = { children = ['app'], strategy = 'rest_for_one' }\nworker.app = {}"};
    story.boot();
    CHECK(story.order({.verb = Verb::add, .names = {"web"}, .child = worker_to_add("extra")}) ==
          "start extra, ok");
    CHECK(story.crash("app") == "stop extra, start app, start extra");
    CHECK(story.order({.verb = Verb::restart, .names = {"web"}}) == "stop extra, stop app, start app, ok");
    CHECK(join(story.forgotten, " ") == "extra");
}

TEST_CASE("add and remove refuse what makes no sense, and a failed add leaves nothing") {
    Story story{"worker.app = {}"};
    story.boot();
    const auto add = [&](const spec::ChildPtr& child) {
        return story.order({.verb = Verb::add, .names = {"root"}, .child = child});
    };
    CHECK(add(worker_to_add("app")) == "error");
    CHECK(add(worker_to_add("x", "links = ['nobody']")) == "error");
    CHECK(add(worker_to_add("x", "links = ['root']")) == "error");
    CHECK(story.order({.verb = Verb::remove, .names = {"app"}}) == "error");
    story.next("x", missing);
    CHECK(add(worker_to_add("x")) == "start x, error");
    CHECK(!story.has("x"));
}

TEST_CASE("an added child's links leave with it") {
    Story story{"worker.app = {}"};
    story.boot();
    const spec::ChildPtr linked = worker_to_add("x", "links = ['app']");
    story.order({.verb = Verb::add, .names = {"root"}, .child = linked});
    CHECK(story.crash("app", 1min) == "stop x, start app, start x");
    CHECK(story.order({.verb = Verb::remove, .names = {"x"}}) == "stop x, ok");
    story.order({.verb = Verb::add, .names = {"root"}, .child = worker_to_add("x")});
    CHECK(story.crash("app") == "start app");
}

TEST_CASE("a pool's instances keep their arguments, and a restarted pool has just its own") {
    Story story{pool_file(2)};
    CHECK(story.boot() == "start w@1, start w@2");
    CHECK(story.order({.verb = Verb::spawn, .names = {"pool"}, .id = "x", .args = {"-v"}}) ==
          "start w@x, ok");
    CHECK(story.crash("w@x") == "start w@x");
    CHECK(join(instance_args(story.state(), story.run("w@x").node), " ") == "-v");
    CHECK(story.order({.verb = Verb::stop, .names = {"w@1"}}) == "stop w@1, ok");
    CHECK(!story.has("w@1"));
    CHECK(story.order({.verb = Verb::restart, .names = {"pool"}}) ==
          "stop w@2, stop w@x, start w@1, start w@2, ok");
}

TEST_CASE("scale fills the gaps first, and takes the newest away first") {
    Story story{pool_file(3)};
    story.boot();
    story.order({.verb = Verb::stop, .names = {"w@2"}});
    CHECK(story.order({.verb = Verb::scale, .names = {"pool"}, .count = 4}) == "start w@2, start w@4, ok");
    CHECK(story.order({.verb = Verb::scale, .names = {"pool"}, .count = 3}) == "stop w@4, ok");
    CHECK(story.order({.verb = Verb::scale, .names = {"pool"}, .count = UINT32_MAX}) == "error");
}

TEST_CASE("a rolling restart goes one ready instance at a time, and halts at a failure") {
    Story story{pool_file(3)};
    story.boot();
    story.next("w@1", slow);
    story.next("w@2", missing);
    CHECK(story.order({.verb = Verb::restart, .names = {"pool"}, .rolling = true}) ==
          "stop w@1, start w@1, [1s] stop w@2, start w@2, error");
}

TEST_CASE("a pool of short jobs does not grow for ever") {
    Story story{pool_file(0)};
    story.boot();
    for (int job = 1; job <= 150; ++job) {
        story.order({.verb = Verb::spawn, .names = {"pool"}});
        story.exit(fmt::format("w@{}", job), 0);
    }
    CHECK(!story.has("w@50"));
    CHECK(story.status("w@51") == "done");
}
