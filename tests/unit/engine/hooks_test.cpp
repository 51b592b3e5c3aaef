// `before_start` and `after_exit`.

#include <csignal>

#include "simulation.hpp"
#include "supd/engine/consistency.hpp"

namespace supd::test {
namespace {

const char* const prepares = "worker.a = { before_start = 'x', start_timeout = '3s', autostart = false }";
const char* const cleans = "worker.first = { }\nworker.a = { after_exit = 'x' }";

TEST_CASE("a worker is spawned once its before_start has succeeded, and has a whole start_timeout then") {
    Simulation sim{
        "worker.a = { before_start = 'x', start_timeout = '3s', ready = 'notify' }\nworker.b = { }"};
    sim.always("a", {.time_to_ready = 2s, .before_start_time = 2s});
    CHECK(sim.boot() == "before_start of a, [2s] start a, [4s] start b");
    CHECK(sim.crash("a") == "before_start of a, [2s] start a");
}

TEST_CASE("a before_start that fails is a failed start") {
    Simulation sim{"worker.a = { before_start = 'x', after_exit = 'y', start_retries = 1 }"};
    sim.always("a", {.before_start_works = false});
    CHECK(sim.boot() == "before_start of a, [100ms] before_start of a, exit 1");
    CHECK(sim.said("a was not started, as its before_start failed (exit status 1)"));
}

TEST_CASE("a before_start is stopped at the start_timeout, and killed after the shutdown timeout") {
    Simulation sim{prepares};
    sim.boot();
    sim.next("a", {.time_to_stop = forever, .before_start_time = forever});
    CHECK(sim.command(request::Start{{"a"}}) ==
          "before_start of a, [3s] stop the hook of a, [8s] kill the hook of a, error");
    CHECK(sim.said("no end within the start_timeout of 3s"));
}

TEST_CASE("a worker that is stopped during its before_start is not spawned, even if the hook succeeds") {
    Simulation sim{prepares};
    sim.boot();
    sim.next("a", {.time_to_stop = forever, .before_start_time = 2s});
    sim.command(request::Start{{"a"}}, 1s);
    CHECK(sim.command(request::Stop{{"a"}}) == "error, stop the hook of a, [1s] ok");
    CHECK(sim.status("a") == "stopped");
}

TEST_CASE("nothing of a worker starts beside a before_start that KILL has not ended") {
    Simulation sim{
        "worker.a = { before_start = 'x', start_timeout = '1s', shutdown = '1s', optional = true }"};
    sim.next("a", {.time_to_stop = forever, .time_to_die = 20s, .before_start_time = forever});
    CHECK(sim.boot() ==
          "before_start of a, [1s] stop the hook of a, [2s] kill the hook of a, [22s] before_start of a, "
          "start a");
}

TEST_CASE("the next start waits for after_exit, for 10 s at most") {
    Simulation sim{cleans};
    sim.next("a", {.after_exit_time = 2s});
    sim.next("a", {.after_exit_time = forever});
    sim.boot();
    CHECK(sim.crash("a") == "after_exit of a, [2s] start a");
    CHECK(sim.crash("a") == "after_exit of a, [10s] kill the hook of a, start a");
    CHECK(sim.said("the after_exit of a failed: killed after 10s"));
}

TEST_CASE("after_exit follows the sweep, and holds up no monitor") {
    Simulation sim{"worker.m = { monitors = ['a'] }\nworker.a = { after_exit = 'x' }"};
    sim.next("a", {.family_time_to_stop = 1s, .after_exit_time = 2s});
    sim.boot();
    CHECK(sim.crash("a") == "sweep a, [1s] after_exit of a, DOWN a to m, [3s] start a");
}

TEST_CASE("in a shutdown only supd's exit waits for after_exit") {
    Simulation sim{cleans};
    sim.always("a", {.after_exit_time = forever});
    sim.boot();
    SUBCASE("for 10 s") {
        CHECK(sim.signal(SIGTERM) == "stop a, after_exit of a, stop first, [10s] kill the hook of a, exit 0");
    }
    SUBCASE("or until a second INT") {
        sim.signal(SIGINT, 3s);
        CHECK(sim.signal(SIGINT) == "kill the hook of a, exit 0");
    }
}

TEST_CASE("a new worker waits for the after_exit of a removed one with its name") {
    Simulation sim{cleans};
    sim.next("a", {.after_exit_time = 5s});
    sim.boot();
    CHECK(sim.reload("worker.first = { }", 1s) == "stop a, after_exit of a, ok");
    CHECK(sim.reload(cleans) == "[4s] start a, ok");
}

TEST_CASE("a snapshot can be loaded while a supervisor has the name of a worker whose after_exit runs") {
    Simulation sim{cleans};
    sim.next("a", {.after_exit_time = 5s});
    sim.boot();
    sim.reload("supervisor.root.children = ['a']\nsupervisor.a.children = ['first']\nworker.first = { }", 1s);
    CHECK(sim.status("a") == "running");
    CHECK(sim.state().hooks.after_exits.contains("a"));
    CHECK(engine::check_consistency(sim.state()));
}

}  // namespace
}  // namespace supd::test
