// `parallel = "start"`.

#include <csignal>

#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

TEST_CASE("with parallel = start, children start at once, and stop one at a time in reverse") {
    Simulation sim{abc("parallel = 'start'")};
    for (const char* name : {"a", "b", "c"}) sim.always(name, slow);
    CHECK(sim.boot(500ms) == "start a, start b, start c");
    CHECK(sim.status("root") == "starting");
    sim.wait();
    CHECK(sim.command(request::Restart{.names = {"a", "c"}}) ==
          "stop c, [1s] stop a, [2s] start a, start c, [3s] ok");
    CHECK(sim.signal(SIGTERM) == "stop c, [1s] stop b, [2s] stop a, [3s] exit 0");
}

TEST_CASE("with parallel = start, nothing waits for a sibling that is starting or stopping") {
    Simulation sim{abc("parallel = 'start'")};
    sim.always("a", never_ready);
    sim.always("c", ignores_stop);
    sim.boot(0s);
    CHECK(sim.command(request::Stop{.names = {"c"}}, 0s) == "stop c");
    CHECK(sim.crash("b", 0s) == "start b");
    CHECK(sim.command(request::Restart{.names = {"b"}}, 0s) == "stop b, start b, ok");
    CHECK(sim.command(request::Stop{.names = {"b"}}, 0s) == "stop b, ok");
    CHECK(sim.command(request::Start{.names = {"b"}}, 0s) == "start b, ok");
    CHECK(sim.status("a") == "starting");
    CHECK(sim.status("c") == "stopping");
}

TEST_CASE("with parallel = start, one command starts what is below different children at once") {
    Simulation sim{R"(
        supervisor.root = { parallel = "start", children = ["a", "together", "in_turn"] }
        supervisor.together = { parallel = true, children = ["b", "c"] }
        supervisor.in_turn = { children = ["d", "e"] }
        defaults.ready = "notify"
        worker.a = {}
        worker.b = {}
        worker.c = {}
        worker.d = {}
        worker.e = {}
    )"};
    for (const char* name : {"a", "b", "c", "d", "e"}) sim.always(name, slow);
    CHECK(sim.boot() == "start a, start b, start c, start d, [1s] start e");
    CHECK(sim.command(request::Stop{.names = {"a", "b", "c", "d", "e"}}) ==
          "stop e, [1s] stop d, [2s] stop b, stop c, [3s] stop a, [4s] ok");
    CHECK(sim.command(request::Start{.names = {"root"}}) ==
          "start a, start b, start c, start d, [1s] start e, [2s] ok");
}

TEST_CASE("start of a supervisor that is still starting tries a child that has used up its retries") {
    Simulation sim{
        "supervisor.root.parallel = 'start'\nworker.a = { start_retries = { then = 'stay_down' } }\n"
        "worker.b = { min_uptime = '5s' }"};
    sim.next("a", missing);
    sim.boot(1s);
    CHECK(sim.command(request::Start{.names = {"root"}}) == "[4s] start a, ok");
}
