#include "story.hpp"

using namespace supd;
using namespace supd::test;

TEST_CASE("a reload restarts only the worker whose command changed, whatever the strategy") {
    const std::string group = "supervisor.root = { strategy = 'one_for_all' }\nworker.b = {}\n";
    Story story{group + "worker.a = { command = 'old' }"};
    story.boot();
    CHECK(story.reload(group + "worker.a = { command = 'old' }") == "ok");
    CHECK(story.reload(group + "worker.a = { command = 'new' }") == "stop a, start a, ok");
}

TEST_CASE("a reload stops what leaves in reverse, then starts what comes in order") {
    Story story{abc("")};
    story.boot();
    CHECK(story.reload("worker.x = {}\nworker.b = {}\nworker.y = {}") ==
          "stop c, stop a, start x, start y, ok");
    CHECK(join(story.forgotten, " ") == "c a");
}

TEST_CASE("a new policy and order restart nothing, and hold from then on") {
    Story story{abc("")};
    story.boot();
    CHECK(story.reload(abc("strategy = 'rest_for_one', children = ['c', 'b', 'a']")) == "ok");
    CHECK(story.crash("b") == "stop a, start b, start a");
}

TEST_CASE("running workers move into a new supervisor, and out of one that goes") {
    Story story{abc("")};
    story.boot();
    CHECK(story.reload(abc("") + "supervisor.pair = { strategy = 'one_for_all', children = ['b', 'c'] }") ==
          "ok");
    CHECK(story.crash("b") == "stop c, start b, start c");
    CHECK(story.reload(abc("")) == "ok");
    CHECK(!story.has("pair"));
}

TEST_CASE("a worker that moves out of a supervisor that gave up is started") {
    Story story{"supervisor.s = { children = ['a'], intensity = 0, restart = 'transient' }\nworker.a = {}"};
    story.boot();
    story.crash("a");
    CHECK(story.reload("worker.a = {}") == "start a, ok");
}

TEST_CASE("a new count of instances touches only the difference, and not those that were spawned") {
    const auto file = [](int count) {
        return fmt::format(
            "supervisor.pool = {{ strategy = 'simple_one_for_one', children = ['w'], instances = {} "
            "}}\nworker.w = {{}}",
            count);
    };
    Story story{file(1)};
    story.boot();
    story.order({.verb = Verb::spawn, .names = {"pool"}, .id = "x"});
    CHECK(story.reload(file(3)) == "start w@2, start w@3, ok");
    CHECK(story.reload(file(2)) == "stop w@3, ok");
    CHECK(story.status("w@x") == "running");
}

TEST_CASE("a stop by hand survives a reload that changes the worker") {
    Story story{"worker.a = { command = 'old' }"};
    story.boot();
    story.order({.verb = Verb::stop, .names = {"a"}});
    CHECK(story.reload("worker.a = { command = 'new' }") == "ok");
    CHECK(story.reload("supervisor.a = { children = ['b'] }\nworker.b = {}") == "ok");
    CHECK(story.status("a") == "stopped");
}

TEST_CASE("a reload that is still stopping is overtaken by the next, and both are answered") {
    Story story{"worker.a = { command = 'old' }"};
    story.always("a", slow);
    story.boot();
    CHECK(story.reload("worker.b = {}", 0s) == "stop a");
    CHECK(story.reload("worker.a = { command = 'old' }") == "[1s] start a, ok, ok");
}

TEST_CASE("a reload reports a worker that fails to start, and the next one can mend it") {
    Story story{"worker.a = { command = 'old' }"};
    story.boot();
    story.next("a", missing);
    CHECK(story.reload("worker.a = { command = 'typo' }") == "stop a, start a, error");
    CHECK(story.reload("worker.a = { command = 'new' }") == "start a, ok");
}

TEST_CASE("a worker that a reload mends in mid-boot keeps its place in the order") {
    Story story{"worker.db = { command = 'old', ready = 'notify' }\nworker.app = {}"};
    story.next("db", never_ready);
    story.always("db", slow);
    story.boot(1s);
    CHECK(story.reload("worker.db = { command = 'new', ready = 'notify' }\nworker.app = {}") ==
          "stop db, start db, [1s] start app, ok");
}
