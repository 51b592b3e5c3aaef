// `pid_file`, MAINPID= and `notify_from`.

#include "simulation.hpp"

namespace supd::test {
namespace {

const char* const forks = "worker.a = { pid_file = 'a.pid', start_timeout = '3s' }\nworker.b = { }";

TEST_CASE("a worker with a pid_file is ready once the file has named its main process") {
    Simulation sim{forks};
    sim.next("a", {.pid_file_time = 2s});
    CHECK(sim.boot(1900ms) == "start a");
    const int first = sim.node("a").pid;
    CHECK(sim.wait(300ms).ends_with("start b"));
    CHECK(sim.node("a").pid != first);
    CHECK(sim.command(request::Stop{{"a"}}) == "stop a, ok");
}

TEST_CASE("a pid file that does not come within the start_timeout fails the start") {
    Simulation sim{forks};
    sim.next("a", {.pid_file_time = forever});
    CHECK(sim.boot() == "start a, [3s] sweep a, exit 1");
    CHECK(sim.said("was not ready within its start_timeout (its pid_file does not exist)"));
}

TEST_CASE("a first process that stays is the main one only if it has a ready condition") {
    Simulation without{forks};
    without.next("a", {.daemonizes = false});
    CHECK(without.boot() == "start a, [3s] stop a, exit 1");
    Simulation with{"worker.a = { pid_file = 'a.pid', ready = 'notify' }\nworker.b = { }"};
    with.next("a", {.time_to_ready = 1s, .daemonizes = false});
    CHECK(with.boot() == "start a, [1s] start b");
}

TEST_CASE("the process that the file names takes over, and may be named late only after a clean exit") {
    Simulation sim{forks};
    sim.boot();
    CHECK(sim.hand_over("a", 3, 0s).empty());
    CHECK(sim.hand_over("a", 0, 2s).empty());
    CHECK(sim.node("a").restarts == 0);
    CHECK(sim.hand_over("a", 3, 1ms) == "sweep a, start a");
    CHECK(sim.hand_over("a", 0, 4s, false, 2900ms).empty());
    CHECK(sim.wait(400ms).find("sweep a") != std::string::npos);
}

TEST_CASE("a stop does not wait for a successor") {
    Simulation sim{forks};
    sim.boot();
    sim.hand_over("a", 0, 2s, false, 1s);
    CHECK(sim.command(request::Stop{{"a"}}) == "sweep a, ok");
}

TEST_CASE("a worker cannot be reloaded between two main processes") {
    Simulation sim{"worker.a = { pid_file = 'a.pid', reload_signal = 'HUP' }"};
    sim.boot();
    sim.hand_over("a", 0, 2s, false, 1s);
    CHECK(sim.command(request::ReloadWorkers{{"a"}}) == "error");
    CHECK(sim.command(request::ReloadWorkers{{"a"}}) == "HUP to a, ok");
}

TEST_CASE("MAINPID= takes effect only after an exit with status 0") {
    Simulation sim{"worker.a = { ready = 'notify' }"};
    sim.boot();
    CHECK(sim.hand_over("a", 0, 0s, true).empty());
    CHECK(sim.said("which MAINPID= names"));
    CHECK(sim.hand_over("a", 0, 0s, false) == "sweep a, start a");
    CHECK(sim.hand_over("a", 1, 0s, true).starts_with("sweep a"));
}

TEST_CASE("with notify_from = main, READY=1 from another process does not count") {
    Simulation sim{"worker.a = { ready = 'notify', notify_from = 'main' }\nworker.b = { }"};
    sim.next("a", never_ready);
    sim.boot(1s);
    CHECK(sim.send(engine::BecameReady{sim.run("a"), 7}, 1s).empty());
    SUBCASE("but the main one's does") {
        CHECK(sim.send(engine::BecameReady{sim.run("a"), sim.node("a").pid}) == "start b");
    }
    SUBCASE("and the timeout says so") {
        sim.wait();
        CHECK(sim.said("READY=1 came from pid 7, which is not its main process"));
    }
}

}  // namespace
}  // namespace supd::test
