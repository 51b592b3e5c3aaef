#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

TEST_CASE("children start one at a time, and stop in reverse, a subtree at a time") {
    Simulation sim{R"(
        supervisor.root = { children = ["db", "web"] }
        supervisor.web = { children = ["app", "proxy"] }
        worker.db = { ready = "notify" }
        worker.app = { ready = "notify" }
        worker.proxy = { ready = "notify" })"};
    for (const char* name : {"db", "app", "proxy"}) sim.always(name, slow);
    CHECK(sim.boot() == "start db, [1s] start app, [2s] start proxy");
    CHECK(sim.crash("db") == "start db");
    CHECK(sim.command(request::Shutdown{}) == "stop proxy, [1s] stop app, [2s] stop db, [3s] exit 0, ok");
}

TEST_CASE("a worker is short of time after a quarter of its start_timeout, or of the tree's time to stop") {
    Simulation sim{R"(
        daemon = { shutdown_timeout = "2s" }
        worker.a = { ready = "notify", start_timeout = "2s", shutdown = "1h" })"};
    sim.always("a", slow);
    const auto is_short = [&] { return is_short_of_time(sim.state(), sim.run("a").node, sim.now()); };
    sim.boot(499ms);
    CHECK(!is_short());
    sim.wait(1ms);
    CHECK(is_short());
    sim.wait();
    CHECK(!is_short());
    sim.command(request::Shutdown{}, 499ms);
    CHECK(!is_short());
    sim.wait(1ms);
    CHECK(is_short());
}

TEST_CASE("a parallel supervisor starts and stops all at once") {
    Simulation sim{abc("parallel = true")};
    for (const char* name : {"a", "b", "c"}) sim.always(name, slow);
    CHECK(sim.boot() == "start a, start b, start c");
    CHECK(sim.command(request::Shutdown{}) == "stop a, stop b, stop c, [1s] exit 0, ok");
}

TEST_CASE("a failed first start unwinds the tree, and is not tried again") {
    Simulation sim{abc("")};
    sim.next("b", missing);
    CHECK(sim.boot() == "start a, start b, stop a, exit 1");
    CHECK(sim.said("root failed to start: b could not be run"));
}

TEST_CASE("an optional child's failed first start is an ordinary crash") {
    Simulation sim{"worker.a = { optional = true }\nworker.b = {}"};
    sim.next("a", missing);
    CHECK(sim.boot() == "start a, start a, start b");
    CHECK(sim.status("root") == "running");
}

TEST_CASE("start_retries tries a first start again, with backoff") {
    Simulation sim{"worker.a = { start_retries = 2 }\nworker.b = {}"};
    sim.always("a", missing);
    CHECK(sim.boot() == "start a, [100ms] start a, [300ms] start a, exit 1");
}

TEST_CASE("a step runs to its end before the next child starts") {
    Simulation sim{"worker.migrate = { ready = 'exit' }\nworker.app = {}"};
    sim.always("migrate", slow);
    CHECK(sim.boot() == "start migrate, [1s] start app");
    CHECK(sim.status("migrate") == "done");
}

TEST_CASE("a missed start_timeout is a failure, though the worker exits 0 on TERM") {
    Simulation sim{"worker.a = { ready = 'notify', restart = 'transient', start_timeout = '2s' }"};
    sim.boot();
    sim.next("a", never_ready);
    CHECK(sim.crash("a") == "start a, [2s] stop a, [2.1s] start a");
}

TEST_CASE("a worker that asks for more time gets it") {
    Simulation sim{"worker.a = { ready = 'notify', start_timeout = '2s' }"};
    sim.next("a", never_ready);
    sim.boot(1s);
    CHECK(sim.send(engine::ExtendTimeout{sim.run("a"), 10s}) == "[10s] stop a, exit 1");
}

TEST_CASE("shutdown is a time, brutal_kill or infinity") {
    Simulation sim{R"(
        worker.patient = { shutdown = "infinity" }
        worker.brutal = { shutdown = "brutal_kill" }
        worker.timed = { shutdown = "2s" })"};
    for (const char* name : {"patient", "brutal", "timed"}) sim.always(name, ignores_stop);
    sim.boot();
    CHECK(sim.command(request::Shutdown{}) == "stop timed, [2s] kill timed, kill brutal, stop patient");
    CHECK(sim.command(request::Shutdown{.force = true}) == "kill patient, exit 1, ok, ok");
}

TEST_CASE("a supervisor whose shutdown runs out has its subtree killed") {
    Simulation sim{R"(
        supervisor.web = { children = ["app", "proxy"], shutdown = "1s" }
        worker.app = {}
        worker.proxy = {})"};
    sim.always("proxy", ignores_stop);
    sim.boot();
    CHECK(sim.command(request::Stop{.names = {"web"}}) == "stop proxy, [1s] kill proxy, kill app, ok");
}

TEST_CASE("a worker has ended only once its family has") {
    Simulation sim{"worker.a = { shutdown = '2s' }"};
    sim.next("a", {.family_time_to_stop = forever});
    sim.boot();
    CHECK(sim.crash("a") == "sweep a, [2s] kill a, start a");
    CHECK(sim.said("a exited with status 3 and left processes behind"));
}

TEST_CASE("a worker that exits 0 at once and leaves processes seems to have daemonized") {
    Simulation sim{"worker.a = {}"};
    sim.next("a", {.lifetime = 10ms, .code = 0, .family_time_to_stop = 0s});
    sim.boot();
    CHECK(sim.said("seems to have daemonized"));
}

TEST_CASE("news of an earlier run is dropped") {
    Simulation sim{"worker.a = {}"};
    sim.boot();
    const engine::Run earlier = sim.run("a");
    sim.crash("a");
    CHECK(sim.send(engine::HealthFailed{earlier}).empty());
    CHECK(sim.send(engine::Exited{earlier, 1}).empty());
    CHECK(sim.send(engine::HealthFailed{sim.run("a")}) == "stop a, [100ms] start a");
}

TEST_CASE("a tree at rest has no deadline") {
    Simulation sim{abc("strategy = 'one_for_all'")};
    sim.boot(1ms);
    sim.crash("b", 1ms);
    CHECK(sim.state().deadlines.empty());
}
