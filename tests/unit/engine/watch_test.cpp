// What a change of its files does to a worker with `watch`.

#include "simulation.hpp"

namespace supd::test {
namespace {

std::string save_file(Simulation& sim, std::vector<std::string> workers, Duration time = forever) {
    return sim.send(engine::FilesChanged{std::move(workers), "app.py", sim.now()}, time);
}

TEST_CASE("a change restarts the worker alone, outside the restart limit") {
    Simulation sim{
        "supervisor.root = { strategy = 'rest_for_one', intensity = 0 }\n"
        "worker.a = { watch = 'src', links = ['b'] }\nworker.b = { }"};
    sim.boot();
    CHECK(save_file(sim, {"a"}) == "stop a, start a");
    CHECK(sim.said("app.py changed; restarting a"));
    CHECK(sim.node("a").restarts == 0);
}

TEST_CASE("workers that a change restarts together start in the order of their group") {
    Simulation sim{
        "supervisor.root = { strategy = 'rest_for_one' }\n"
        "worker.build = { watch = 'src', ready = 'exit' }\nworker.app = { watch = 'src' }"};
    sim.always("build", slow);
    sim.boot();
    CHECK(save_file(sim, {"app", "build"}) == "stop app, start build, [1s] start app");
}

TEST_CASE("a change ends a backoff, and the next one is short again") {
    Simulation sim{"supervisor.root = { backoff = { min = '10s' } }\nworker.a = { watch = 'src' }"};
    sim.boot();
    sim.crash("a", 1s);
    CHECK(sim.crash("a", 1s) == "");
    CHECK(save_file(sim, {"a"}, 1s) == "start a");
    CHECK(sim.crash("a", 1s) == "start a");
}

TEST_CASE("without watch a change only ends a backoff, and only if it came after the failure") {
    Simulation sim{"supervisor.root = { backoff = { min = '10s' } }\nworker.a = { }"};
    sim.boot();
    CHECK(save_file(sim, {"a"}, 1s) == "");
    sim.crash("a", 1s);
    const engine::FilesChanged during_the_run{{"a"}, "app.py", sim.now()};
    sim.wait(1s);
    sim.crash("a", 1s);
    CHECK(sim.send(during_the_run, 1s) == "");
    CHECK(save_file(sim, {"a"}, 1s) == "start a");
}

TEST_CASE("a change revives a failed worker, but not one that was stopped by hand") {
    Simulation sim{"worker.a = { watch = 'src' }"};
    sim.boot();
    sim.next("a", missing);
    CHECK(save_file(sim, {"a"}) == "stop a, start a");
    CHECK(sim.status("a") == "failed");
    CHECK(sim.said("a stays down until a change of its files"));
    CHECK(save_file(sim, {"a"}) == "start a");
    sim.command(request::Stop{{"a"}});
    CHECK(save_file(sim, {"a"}) == "");
}

TEST_CASE("a change ends the backoff of a pool that has given up on its instances") {
    Simulation sim{
        "supervisor.root = { backoff = { min = '10s' } }\n"
        "supervisor.pool = { strategy = 'simple_one_for_one', children = ['w'], instances = 2, intensity = 0 "
        "}\n"
        "worker.w = { watch = 'src' }"};
    sim.boot();
    CHECK(save_file(sim, {"w@1", "w@2"}) == "stop w@1, stop w@2, start w@1, start w@2");
    sim.crash("w@1", 1s);
    CHECK(sim.crash("w@1", 1s) == "stop w@2");
    CHECK(save_file(sim, {"w@1", "w@2"}, 1s) == "start w@1, start w@2");
}

TEST_CASE("a change while the worker stops needs no second restart, and one while it starts gets one") {
    Simulation sim{"worker.a = { watch = 'src', ready = 'notify' }\nworker.b = { }"};
    sim.always("a", slow);
    sim.boot(500ms);
    CHECK(save_file(sim, {"a"}, 500ms) == "stop a");
    CHECK(save_file(sim, {"a"}) == "[500ms] start a, [1.5s] start b");
}

TEST_CASE("a run that began after the change is left alone") {
    Simulation sim{"worker.a = { watch = 'src' }"};
    sim.boot(1s);
    const engine::FilesChanged earlier{{"a"}, "app.py", sim.now()};
    sim.wait(1s);
    sim.crash("a");
    CHECK(sim.send(earlier) == "");
}

TEST_CASE("a job that runs only by hand is not started by a change") {
    Simulation sim{"worker.a = { watch = 'src', ready = 'exit', autostart = false }"};
    sim.boot();
    CHECK(save_file(sim, {"a"}) == "");
    sim.command(request::Start{{"a"}});
    CHECK(save_file(sim, {"a"}) == "");
}

TEST_CASE("a reload gives and takes watch with no restart") {
    Simulation sim{"worker.a = { }"};
    sim.boot();
    CHECK(sim.reload("worker.a = { watch = 'src' }") == "ok");
    CHECK(save_file(sim, {"a"}) == "stop a, start a");
    CHECK(sim.reload("worker.a = { }") == "ok");
    CHECK(save_file(sim, {"a"}) == "");
}

}  // namespace
}  // namespace supd::test
