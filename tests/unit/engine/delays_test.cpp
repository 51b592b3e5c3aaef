#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

TEST_CASE("a delay of supd's own is added to a start timeout") {
    Simulation sim{"worker.a = { ready = 'notify', start_timeout = '5s' }"};
    sim.always("a", never_ready);
    sim.boot(4s);
    CHECK(sim.send(engine::Delayed{3s}) == "[4s] stop a, exit 1");
}

TEST_CASE("a delay of supd's own is added to a stop timeout, of a worker and of a supervisor") {
    Simulation sim{R"(
        supervisor.root = { children = ["a", "group"] }
        supervisor.group = { children = ["b"], shutdown = "6s" }
        worker.a = { shutdown = "5s" }
        worker.b = { shutdown = "1m" })"};
    sim.always("a", ignores_stop);
    sim.always("b", ignores_stop);
    sim.boot();
    sim.command(request::Stop{.names = {"a"}}, 0s);
    sim.command(request::Stop{.names = {"group"}}, 4s);
    CHECK(sim.send(engine::Delayed{3s}) == "[4s] kill a, ok, [5s] kill b, ok");
}

TEST_CASE("a child gets back only the part of a delay that fell in its own start") {
    Simulation sim{"worker.a = { ready = 'notify', start_timeout = '5s' }"};
    sim.always("a", never_ready);
    sim.boot(1s);
    CHECK(sim.send(engine::Delayed{1min}) == "[5s] stop a, exit 1");
}

TEST_CASE("a delay of supd's own does not prolong a backoff, which is no timeout") {
    Simulation sim{"worker.a = { ready = 'notify' }"};
    sim.boot();
    while (sim.status("a") != "restarting") sim.crash("a", 0s);
    const Time restart_at = sim.node("a").deadline;
    CHECK_FALSE(engine::Engine{sim.state()}.is_next_deadline_a_timeout());

    sim.always("a", never_ready);
    sim.send(engine::Delayed{1min}, 0s);
    CHECK(sim.wait(restart_at - sim.now()).ends_with("start a"));
    CHECK(engine::Engine{sim.state()}.is_next_deadline_a_timeout());
}

TEST_CASE("a worker whose stop signal was late has its whole time, and never less than it had") {
    Simulation sim{"worker.a = { shutdown = '5s' }"};
    sim.always("a", ignores_stop);
    sim.boot();
    sim.command(request::Stop{.names = {"a"}}, 4s);
    sim.send(engine::RunDelayed{sim.run("a"), 5s}, 0s);
    CHECK(sim.send(engine::RunDelayed{sim.run("a"), 1s}) == "[5s] kill a, ok");
}

TEST_CASE("a late start or stop gives no deadline to a worker that is running by now") {
    Simulation sim{"worker.a = {}"};
    sim.boot();
    CHECK(sim.send(engine::RunDelayed{sim.run("a"), 1s}).empty());
    CHECK(sim.status("a") == "running");
}

TEST_CASE("a tick leaves alone a timeout for which supd has not yet looked for an answer") {
    Simulation sim{"worker.a = { ready = 'notify', start_timeout = '5s' }"};
    sim.always("a", never_ready);
    sim.boot(0s);
    engine::Engine engine{sim.state()};
    CHECK(engine.handle(sim.now() + 6s, engine::Tick{.up_to = sim.now() + 4s}).empty());
    CHECK_FALSE(engine.handle(sim.now() + 6s, engine::Tick{}).empty());
}

TEST_CASE("time that supd owes a worker counts too while its exit waits for its stop_command") {
    Simulation sim{"worker.a = { command = 'a', stop_command = 'stop', shutdown = '500ms' }"};
    sim.next("a", {.stop_command_time = 300ms, .family_time_to_stop = forever});
    sim.boot();
    sim.command(request::Stop{.names = {"a"}}, 0s);
    CHECK(sim.send(engine::RunDelayed{sim.run("a"), 3s}) == "[300ms] sweep a, [3s] kill a, ok");
}
