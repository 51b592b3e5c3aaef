#include "story.hpp"

using namespace supd;
using namespace supd::test;

TEST_CASE("children start one at a time, and stop in reverse, a subtree at a time") {
    Story story{R"(
        supervisor.root = { children = ["db", "web"] }
        supervisor.web = { children = ["app", "proxy"] }
        worker.db = { ready = "notify" }
        worker.app = { ready = "notify" }
        worker.proxy = { ready = "notify" })"};
    for (const char* name : {"db", "app", "proxy"}) story.always(name, slow);
    CHECK(story.boot() == "start db, [1s] start app, [2s] start proxy");
    CHECK(story.crash("db") == "start db");
    CHECK(story.order({.verb = Verb::shutdown}) ==
          "stop proxy, [1s] stop app, [2s] stop db, [3s] exit 0, ok");
}

TEST_CASE("a parallel supervisor starts and stops all at once") {
    Story story{abc("parallel = true")};
    for (const char* name : {"a", "b", "c"}) story.always(name, slow);
    CHECK(story.boot() == "start a, start b, start c");
    CHECK(story.order({.verb = Verb::shutdown}) == "stop a, stop b, stop c, [1s] exit 0, ok");
}

TEST_CASE("a failed first start unwinds the tree, and is not tried again") {
    Story story{abc("")};
    story.next("b", missing);
    CHECK(story.boot() == "start a, start b, stop a, exit 1");
    CHECK(story.said("root failed to start: b could not be run"));
}

TEST_CASE("an optional child's failed first start is an ordinary crash") {
    Story story{"worker.a = { optional = true }\nworker.b = {}"};
    story.next("a", missing);
    CHECK(story.boot() == "start a, start a, start b");
    CHECK(story.status("root") == "running");
}

TEST_CASE("start_retries tries a first start again, with backoff") {
    Story story{"worker.a = { start_retries = 2 }\nworker.b = {}"};
    story.always("a", missing);
    CHECK(story.boot() == "start a, [100ms] start a, [300ms] start a, exit 1");
}

TEST_CASE("a step runs to its end before the next child starts") {
    Story story{"worker.migrate = { ready = 'exit' }\nworker.app = {}"};
    story.always("migrate", slow);
    CHECK(story.boot() == "start migrate, [1s] start app");
    CHECK(story.status("migrate") == "done");
}

TEST_CASE("a missed start_timeout is a failure, though the worker exits 0 on TERM") {
    Story story{"worker.a = { ready = 'notify', restart = 'transient', start_timeout = '2s' }"};
    story.boot();
    story.next("a", never_ready);
    CHECK(story.crash("a") == "start a, [2s] stop a, [2.1s] start a");
}

TEST_CASE("a worker that asks for more time gets it") {
    Story story{"worker.a = { ready = 'notify', start_timeout = '2s' }"};
    story.next("a", never_ready);
    story.boot(1s);
    CHECK(story.send(engine::MoreTime{story.run("a"), 10s}) == "[10s] stop a, exit 1");
}

TEST_CASE("shutdown is a time, brutal_kill or infinity") {
    Story story{R"(
        worker.patient = { shutdown = "infinity" }
        worker.brutal = { shutdown = "brutal_kill" }
        worker.timed = { shutdown = "2s" })"};
    for (const char* name : {"patient", "brutal", "timed"}) story.always(name, deaf);
    story.boot();
    CHECK(story.order({.verb = Verb::shutdown}) == "stop timed, [2s] kill timed, kill brutal, stop patient");
    CHECK(story.order({.verb = Verb::shutdown, .force = true}) == "kill patient, exit 0, ok, ok");
}

TEST_CASE("a supervisor whose shutdown runs out has its subtree killed") {
    Story story{R"(
        supervisor.web = { children = ["app", "proxy"], shutdown = "1s" }
        worker.app = {}
        worker.proxy = {})"};
    story.always("proxy", deaf);
    story.boot();
    CHECK(story.order({.verb = Verb::stop, .names = {"web"}}) == "stop proxy, [1s] kill proxy, kill app, ok");
}

TEST_CASE("a worker has ended only once its family has") {
    Story story{"worker.a = { shutdown = '2s' }"};
    story.next("a", {.family_time_to_stop = forever});
    story.boot();
    CHECK(story.crash("a") == "sweep a, [2s] kill a, start a");
    CHECK(story.said("a exited with status 3 and left processes behind"));
}

TEST_CASE("a worker that exits 0 at once and leaves processes seems to have daemonized") {
    Story story{"worker.a = {}"};
    story.next("a", {.lifetime = 10ms, .code = 0, .family_time_to_stop = 0s});
    story.boot();
    CHECK(story.said("seems to have daemonized"));
}

TEST_CASE("a worker that KILL does not end is waited for, and named") {
    Story story{"worker.a = { shutdown = 'brutal_kill' }"};
    story.next("a", {.time_to_die = 30s});
    story.boot();
    CHECK(story.order({.verb = Verb::restart, .names = {"a"}}) == "kill a, [30s] start a, ok");
    CHECK(story.said("a has not ended since KILL"));
}

TEST_CASE("news of an earlier run is dropped") {
    Story story{"worker.a = {}"};
    story.boot();
    const engine::Run earlier = story.run("a");
    story.crash("a");
    CHECK(story.send(engine::Unwell{earlier}).empty());
    CHECK(story.send(engine::Exited{earlier, 1}).empty());
    CHECK(story.send(engine::Unwell{story.run("a")}) == "stop a, [100ms] start a");
}

TEST_CASE("a tree at rest has no deadline") {
    Story story{abc("strategy = 'one_for_all'")};
    story.boot(1ms);
    story.crash("b", 1ms);
    CHECK(story.state().deadlines.empty());
}
