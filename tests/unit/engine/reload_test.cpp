#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

TEST_CASE("a reload restarts only the worker whose command changed, whatever the strategy") {
    const std::string group = "supervisor.root = { strategy = 'one_for_all' }\nworker.b = {}\n";
    Simulation sim{group + "worker.a = { command = 'old' }"};
    sim.boot();
    CHECK(sim.reload(group + "worker.a = { command = 'old' }") == "ok");
    CHECK(sim.reload(group + "worker.a = { command = 'new' }") == "stop a, start a, ok");
}

TEST_CASE("a reload stops what leaves in reverse, then starts what comes in order") {
    Simulation sim{abc("")};
    sim.boot();
    CHECK(sim.reload("worker.x = {}\nworker.b = {}\nworker.y = {}") ==
          "stop c, stop a, start x, start y, ok");
    CHECK(join(sim.forgotten, " ") == "c a");
}

TEST_CASE("a new policy and order restart nothing, and hold from then on") {
    Simulation sim{abc("")};
    sim.boot();
    CHECK(sim.reload(abc("strategy = 'rest_for_one', children = ['c', 'b', 'a']")) == "ok");
    CHECK(sim.crash("b") == "stop a, start b, start a");
}

TEST_CASE("running workers move into a new supervisor, and out of one that goes") {
    Simulation sim{abc("")};
    sim.boot();
    CHECK(sim.reload(abc("") + "supervisor.pair = { strategy = 'one_for_all', children = ['b', 'c'] }") ==
          "ok");
    CHECK(sim.crash("b") == "stop c, start b, start c");
    CHECK(sim.reload(abc("")) == "ok");
    CHECK(!sim.has("pair"));
}

TEST_CASE("a worker that moves out of a supervisor that gave up is started") {
    Simulation sim{
        "supervisor.s = { children = ['a'], intensity = 0, restart = 'transient' }\nworker.a = {}"};
    sim.boot();
    sim.crash("a");
    CHECK(sim.reload("worker.a = {}") == "start a, ok");
}

TEST_CASE("a new count of instances touches only the difference, and not those that were spawned") {
    const auto file = [](int count) {
        return fmt::format(
            "supervisor.pool = {{ strategy = 'simple_one_for_one', children = ['w'], instances = {} "
            "}}\nworker.w = {{}}",
            count);
    };
    Simulation sim{file(1)};
    sim.boot();
    sim.command(request::Spawn{.pool = "pool", .id = "x"});
    CHECK(sim.reload(file(3)) == "start w@2, start w@3, ok");
    CHECK(sim.reload(file(2)) == "stop w@3, ok");
    CHECK(sim.status("w@x") == "running");
}

TEST_CASE("a stop by hand survives a reload that changes the worker") {
    Simulation sim{"worker.a = { command = 'old' }"};
    sim.boot();
    sim.command(request::Stop{.names = {"a"}});
    CHECK(sim.reload("worker.a = { command = 'new' }") == "ok");
    CHECK(sim.reload("supervisor.a = { children = ['b'] }\nworker.b = {}") == "ok");
    CHECK(sim.status("a") == "stopped");
}

TEST_CASE("a reload that is still stopping is overtaken by the next, and both are answered") {
    Simulation sim{"worker.a = { command = 'old' }"};
    sim.always("a", slow);
    sim.boot();
    CHECK(sim.reload("worker.b = {}", 0s) == "stop a");
    CHECK(sim.reload("worker.a = { command = 'old' }") == "[1s] start a, ok, ok");
}

TEST_CASE("a reload reports a worker that fails to start, and the next one can mend it") {
    Simulation sim{"worker.a = { command = 'old' }"};
    sim.boot();
    sim.next("a", missing);
    CHECK(sim.reload("worker.a = { command = 'typo' }") == "stop a, start a, error");
    CHECK(sim.reload("worker.a = { command = 'new' }") == "start a, ok");
}

TEST_CASE("a worker that a reload mends in mid-boot keeps its place in the order") {
    Simulation sim{"worker.db = { command = 'old', ready = 'notify' }\nworker.app = {}"};
    sim.next("db", never_ready);
    sim.always("db", slow);
    sim.boot(1s);
    CHECK(sim.reload("worker.db = { command = 'new', ready = 'notify' }\nworker.app = {}") ==
          "stop db, start db, [1s] start app, ok");
}

TEST_CASE("a reload keeps nothing of a child that it replaces, and touches no other") {
    const std::string file = abc("") + "supervisor.pair = { children = ['b', 'c'] }";
    Simulation sim{file};
    sim.boot();
    sim.command(request::Stop{{"a", "c"}});
    CHECK(sim.command(engine::ReloadTree{.root = tree_of(file).root, .replaced = {"pair"}}) ==
          "stop b, start b, start c, ok");
    CHECK(sim.status("a") == "stopped");
}

TEST_CASE("a stop that comes while a reload is replacing that child still holds afterwards") {
    Simulation sim{abc("")};
    sim.always("b", ignores_stop);
    sim.boot();
    CHECK(sim.command(engine::ReloadTree{.root = tree_of(abc("")).root, .replaced = {"b"}}, 1s) == "stop b");
    sim.command(request::Stop{{"b"}});
    CHECK(sim.status("b") == "stopped");
}
