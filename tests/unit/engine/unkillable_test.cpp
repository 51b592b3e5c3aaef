#include "simulation.hpp"
#include "supd/engine/consistency.hpp"

using namespace supd;
using namespace supd::test;

namespace {

const sim::Behaviour stuck_for_ever{.time_to_stop = forever, .time_to_die = forever};
const sim::Behaviour stuck_for_a_minute{.time_to_stop = forever, .time_to_die = 55s};

}  // namespace

TEST_CASE("a shutdown goes on past a worker that KILL does not end, and does not count as clean") {
    Simulation sim{abc("")};
    sim.next("b", stuck_for_ever);
    sim.boot();
    CHECK(sim.command(request::Shutdown{}) == "stop c, stop b, [5s] kill b, [10s] stop a, exit 1, error");
    CHECK(sim.said("b has not ended since KILL"));
}

TEST_CASE("a shutdown is clean if the stuck process exits before the rest has stopped") {
    Simulation sim{abc("")};
    sim.next("a", {.time_to_stop = 4s});
    sim.next("b", {.time_to_stop = forever, .time_to_die = 6s});
    sim.boot();
    CHECK(sim.command(request::Shutdown{}) == "stop c, stop b, [5s] kill b, [10s] stop a, [14s] exit 0, ok");
}

TEST_CASE("a group restarts without a stuck worker, which comes back once it has exited") {
    Simulation sim{abc("strategy = 'one_for_all'")};
    sim.next("b", stuck_for_a_minute);
    sim.boot();
    CHECK(sim.crash("a", 20s) == "stop c, stop b, [5s] kill b, [10s] start a, start c");
    CHECK(sim.status("b") == "stopping");
    CHECK(sim.crash("c", 20s) == "stop a, start a, start c");
    CHECK(sim.wait() == "[20s] start b");
    CHECK(sim.node("b").restarts == 1);
}

TEST_CASE("a crash is acted on though the worker has left a process that KILL does not end") {
    Simulation sim{abc("strategy = 'rest_for_one'")};
    sim.next("b", {.time_to_die = 55s, .family_time_to_stop = forever});
    sim.boot();
    CHECK(sim.crash("b") == "sweep b, [5s] kill b, [10s] stop c, start c, [1m] start b");
}

TEST_CASE("a command that needs a stuck worker is told so, and the start that it asked for still comes") {
    Simulation sim{abc("")};
    sim.next("b", stuck_for_a_minute);
    sim.boot();
    CHECK(sim.command(request::Stop{.names = {"a", "b"}}, 20s) == "stop b, [5s] kill b, [10s] stop a, error");
    CHECK(sim.said("it cannot start again until it has exited"));
    CHECK(sim.command(request::Stop{.names = {"b"}}, 0s) == "error");
    CHECK(sim.command(request::Start{.names = {"b"}}) == "error, [40s] start b");
}

TEST_CASE("a restart succeeds if the process is only slow to die") {
    Simulation sim{"worker.a = { shutdown = 'brutal_kill' }"};
    sim.next("a", {.time_to_die = 8s});
    sim.next("a", {.time_to_die = 30s});
    sim.boot();
    CHECK(sim.command(request::Restart{.names = {"a"}}) == "kill a, [8s] start a, ok");
    CHECK(sim.command(request::Restart{.names = {"a"}}) == "kill a, [10s] error, [30s] start a");
}

TEST_CASE("a pool that restarts does not run a stuck instance twice") {
    Simulation sim{R"(
        supervisor.pool = { strategy = "simple_one_for_one", children = ["job"], instances = 2 }
        worker.job = {})"};
    sim.next("job@1", stuck_for_a_minute);
    sim.boot();
    const engine::Run stuck = sim.run("job@1");
    CHECK(sim.command(request::Restart{.names = {"pool"}}, 20s) ==
          "stop job@1, stop job@2, [5s] kill job@1, [10s] start job@2, error");
    CHECK(sim.status("pool") == "running");
    CHECK(!sim.state().nodes[stuck.node].spec);  // no other worker has its NodeId
    CHECK(check_consistency(sim.state()));
    CHECK(sim.wait() == "[40s] start job@1");
    CHECK(check_consistency(sim.state()));
}

TEST_CASE("a reload is applied though a worker that it replaces is stuck") {
    Simulation sim{"worker.a = {}"};
    sim.next("a", stuck_for_a_minute);
    sim.boot();
    CHECK(sim.reload("worker.a = { command = 'false' }\nworker.b = {}") ==
          "stop a, [5s] kill a, [15s] start b, error, [1m] start a");
}

TEST_CASE("a boot does not pass over a child whose first start has failed and is stuck") {
    Simulation sim{"worker.a = { ready = 'notify', start_timeout = '1s', start_retries = 1 }\nworker.b = {}"};
    sim.next("a", {.time_to_ready = forever, .time_to_stop = forever, .time_to_die = 54s});
    CHECK(sim.boot() == "start a, [1s] stop a, [6s] kill a, [1m] start a, start b");
}

TEST_CASE("a COMMAND that KILL does not end does not keep the tree from stopping") {
    Simulation sim{"worker.a = {}"};
    sim.always("root", stuck_for_ever);
    sim.send(engine::Boot{"cat"});
    CHECK(sim.command(request::Shutdown{}) == "stop COMMAND, [10s] kill COMMAND, [15s] stop a, exit 137, ok");
    CHECK(sim.said("cat has not ended since KILL"));
}
