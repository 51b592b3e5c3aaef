// `stop_command`, and STOPPING=1.

#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

namespace {

const request::Restart restart_a{.names = {"a"}};

const char* const has_stop_command = "worker.a = { command = 'a', stop_command = 'a stop', shutdown = '5s' }";
const char* const notifies = "worker.a = { ready = 'notify', shutdown = '3s' }";

// What a restart of `a` does, if its first run behaves like this.
std::string restart_trace(const sim::Behaviour& behaviour) {
    Simulation sim{has_stop_command};
    sim.next("a", behaviour);
    sim.boot();
    return sim.command(restart_a);
}

}  // namespace

TEST_CASE("a stop command takes the place of the stop signal") {
    CHECK(restart_trace({.time_to_stop = 2s}) == "run the stop command of a, [2s] start a, ok");
}

TEST_CASE("a stop command that fails is followed by the stop signal, and is logged") {
    Simulation sim{has_stop_command};
    sim.next("a", {.stop_command_time = 1s, .stop_command_works = false});
    sim.boot();
    CHECK(sim.command(restart_a) == "run the stop command of a, [1s] stop a, start a, ok");
    CHECK(sim.said("the stop_command of a failed, so it gets its stop_signal: exit status 1"));
}

TEST_CASE("the shutdown timeout counts from the start of the stop command, and kills that too") {
    CHECK(restart_trace({.time_to_stop = forever, .stop_command_time = 4s, .stop_command_works = false}) ==
          "run the stop command of a, [4s] stop a, [5s] kill a, start a, ok");
    CHECK(restart_trace({.time_to_stop = forever, .stop_command_time = forever}) ==
          "run the stop command of a, [5s] kill the stop command of a, kill a, start a, ok");
}

TEST_CASE("the next run waits for a stop command that outlives its worker, for a second at most") {
    CHECK(restart_trace({.stop_command_time = 300ms}) == "run the stop command of a, [300ms] start a, ok");
    CHECK(restart_trace({.stop_command_time = forever}) ==
          "run the stop command of a, [1s] kill the stop command of a, start a, ok");
}

TEST_CASE("a worker that exits in time is not killed for its slow stop command, but what it leaves is") {
    CHECK(restart_trace({.time_to_stop = 4500ms, .stop_command_time = forever}) ==
          "run the stop command of a, [5s] kill the stop command of a, start a, ok");
    CHECK(restart_trace(
              {.time_to_stop = 4500ms, .stop_command_time = forever, .family_time_to_stop = forever}) ==
          "run the stop command of a, [5s] kill the stop command of a, sweep a, kill a, start a, ok");
}

TEST_CASE("a stop by force runs no stop command, and kills one that is running") {
    Simulation sim{has_stop_command};
    sim.always("a", {.time_to_stop = forever, .stop_command_time = forever});
    sim.boot();
    CHECK(sim.command(request::Stop{{"a"}, true}) == "kill a, ok");
    sim.command(request::Start{{"a"}});
    sim.command(request::Stop{{"a"}}, 1s);
    CHECK(sim.command(request::Stop{{"a"}, true}) == "kill the stop command of a, kill a, ok, ok");
}

TEST_CASE("after STOPPING=1 a worker is shown as stopping, and its exit is still its own") {
    Simulation sim{notifies};
    sim.next("a", {.time_to_stop = 2s});
    sim.boot();
    CHECK(sim.announce_stop("a", 1s) == "stop checking a");
    CHECK(sim.status("a") == "stopping");
    CHECK(sim.wait() == "[1s] start a");
    CHECK(sim.node("a").restarts == 1);
}

TEST_CASE("a worker that does not exit within its shutdown time after STOPPING=1 has failed") {
    Simulation sim{notifies};
    sim.next("a", ignores_stop);
    sim.boot();
    CHECK(sim.announce_stop("a") == "stop checking a, [3s] stop a, [6s] kill a, start a");
    CHECK(sim.said("it sent STOPPING=1, but did not end within 3s"));
}

TEST_CASE("EXTEND_TIMEOUT_USEC gives more time after STOPPING=1, and a second STOPPING=1 does not") {
    Simulation sim{notifies};
    sim.next("a", ignores_stop);
    sim.boot();
    sim.announce_stop("a", 2s);
    CHECK(sim.send(engine::ExtendTimeout{sim.run("a"), 10s}, 9s).empty());
    CHECK(sim.announce_stop("a").starts_with("[1s] stop a"));
}

TEST_CASE("READY=1 from the main process undoes STOPPING=1") {
    Simulation sim{notifies};
    sim.next("a", ignores_stop);
    sim.boot();
    sim.announce_stop("a", 2s);
    CHECK(sim.send(engine::StopWithdrawn{sim.run("a")}).empty());
    CHECK(sim.status("a") == "running");
    CHECK(sim.announce_stop("a").starts_with("stop checking a, [3s] stop a"));
}

TEST_CASE("STOPPING=1 before a worker is ready changes nothing") {
    Simulation sim{notifies};
    sim.next("a", slow);
    sim.boot(0s);
    CHECK(sim.send(engine::StopAnnounced{sim.run("a")}).empty());
    CHECK(sim.status("a") == "running");
}

TEST_CASE("a worker that has sent STOPPING=1 can still be stopped by hand, which is no crash") {
    Simulation sim{notifies};
    sim.next("a", {.time_to_stop = 2s});
    sim.boot();
    sim.announce_stop("a", 1s);
    CHECK(sim.command(request::Stop{{"a"}}) == "stop a, [1s] ok");
    CHECK(sim.status("a") == "stopped");
}
