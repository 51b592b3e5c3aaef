#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

TEST_CASE("a spawn that meets a shortage is tried ten times a second, and uses up no restart") {
    Simulation sim{"supervisor.root = { intensity = 1 }\nworker.a = {}"};
    sim.boot();
    for (int left = 3; left > 0; --left) sim.next("a", shortage);
    CHECK(sim.crash("a") == "start a, [100ms] start a, [200ms] start a, [300ms] start a");
    CHECK(sim.status("a") == "running");
    CHECK(sim.node("a").restarts == 1);
    CHECK(sim.said("a has to wait: no room; supd keeps trying"));
}

TEST_CASE("postponed spawns are tried one at a time, and all at once when the shortage has passed") {
    Simulation sim{abc("parallel = true")};
    for (const char* name : {"a", "b", "c"}) sim.always(name, shortage);
    CHECK(sim.boot(450ms) ==
          "start a, start b, start c, [100ms] start a, [200ms] start b, [300ms] start c, [400ms] start a");
    for (const char* name : {"a", "b", "c"}) sim.always(name, {});
    CHECK(sim.wait() == "[50ms] start b, start c, start a");
    CHECK(sim.status("root") == "running");
}

TEST_CASE("a spawn that never fits does not hold up the others") {
    Simulation sim{abc("parallel = true")};
    sim.always("a", shortage);
    sim.next("b", shortage);
    sim.boot(1s);
    CHECK(sim.status("a") == "starting");
    CHECK(sim.status("b") == "running");
}

TEST_CASE("a shortage that outlasts start_timeout fails the start, and is named as the cause") {
    Simulation sim{"worker.a = { start_timeout = '250ms' }"};
    sim.always("a", shortage);
    CHECK(sim.boot() == "start a, [100ms] start a, [200ms] start a, [250ms] exit 1");
    CHECK(sim.node("a").exit.reason == engine::ExitReason::start_timeout);
    CHECK(sim.node("a").exit.detail == "no room");
}

TEST_CASE("a postponed spawn is stopped at once, with no signal and no stop command") {
    for (const bool force : {false, true}) {
        Simulation sim{"worker.a = { command = 'a', stop_command = 'a stop' }"};
        sim.boot();
        sim.always("a", shortage);
        sim.crash("a", 50ms);
        CHECK(sim.command(request::Stop{{"a"}, force}) == "ok");
        CHECK(sim.status("a") == "stopped");
    }
}
