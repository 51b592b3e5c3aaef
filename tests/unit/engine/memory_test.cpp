// `memory_max` and OOM kills.

#include <csignal>

#include "simulation.hpp"

namespace supd::test {

TEST_CASE("a worker that is measured over its memory_max is stopped in order, and its exit 0 is abnormal") {
    Simulation sim{"worker.a = { restart = 'transient', memory_max = '100MB' }"};
    sim.boot();
    const engine::Run first = sim.run("a");
    CHECK(sim.send(engine::MemoryExceeded{first, 123'400'000}) == "stop a, start a");
    CHECK(sim.said("a went over its memory_max (it used 123.4MB)"));
    CHECK(sim.send(engine::MemoryExceeded{first, 123'400'000}).empty());
}

TEST_CASE("the kernel's kill at memory_max is abnormal, even if the main process then exits 0") {
    Simulation sim{"worker.a = { restart = 'transient', memory_max = '100MB' }"};
    sim.boot();
    CHECK(sim.send(engine::Exited{.run = sim.run("a"), .oom_kill = engine::OomKill::memory_max}) ==
          "start a");
    CHECK(sim.said("went over its memory_max"));
}

TEST_CASE("an OOM kill is named, and another KILL is not") {
    Simulation sim{"worker.a = {}"};
    sim.boot();
    sim.send(engine::Exited{sim.run("a"), 0, SIGKILL});
    CHECK(!sim.said("memory"));
    sim.send(
        engine::Exited{.run = sim.run("a"), .signal = SIGKILL, .oom_kill = engine::OomKill::outer_limit});
    CHECK(sim.said("ran out of memory and was killed by the OOM killer"));
}

}  // namespace supd::test
