#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

TEST_CASE("each strategy takes its own siblings") {
    const auto crash_b = [](const std::string& strategy) {
        Simulation sim{abc("strategy = '" + strategy + "'")};
        sim.boot();
        return sim.crash("b");
    };
    CHECK(crash_b("one_for_one") == "start b");
    CHECK(crash_b("rest_for_one") == "stop c, start b, start c");
    CHECK(crash_b("one_for_all") == "stop c, stop a, start a, start b, start c");
}

TEST_CASE("the restart type and the kind of end decide on a restart") {
    const auto end = [](const std::string& restart, uint8_t code) {
        Simulation sim{
            "supervisor.root = { strategy = 'rest_for_one' }\nworker.a = { success = [0, 7], restart = '" +
            restart + "' }\nworker.b = {}"};
        sim.boot();
        sim.exit("a", code);
        return fmt::format("{}, b restarted {}", sim.status("a"), sim.node("b").restarts);
    };
    CHECK(end("permanent", 0) == "running, b restarted 1");
    CHECK(end("transient", 7) == "done, b restarted 0");
    CHECK(end("transient", 1) == "running, b restarted 1");
    CHECK(end("temporary", 0) == "done, b restarted 0");
    CHECK(end("temporary", 1) == "failed, b restarted 0");
}

TEST_CASE("a group restart revives a finished transient child, and drops a temporary one") {
    Simulation sim{R"(
        supervisor.root = { strategy = "one_for_all" }
        worker.job = { restart = "transient" }
        worker.once = { restart = "temporary" }
        worker.app = {})"};
    sim.boot();
    sim.exit("job", 0);
    CHECK(sim.crash("app") == "stop once, start job, start app");
}

TEST_CASE("with the defaults, a worker that fails at once makes its supervisor give up in 1.5s") {
    Simulation sim{"worker.a = {}"};
    sim.always("a", {.lifetime = 0s, .code = 7});
    CHECK(sim.boot() ==
          "start a, start a, [100ms] start a, [300ms] start a, [700ms] start a, [1.5s] start a, exit 1");
    CHECK(sim.said("root gave up: a exited with status 7"));
}

TEST_CASE("a restart is forgotten exactly one period later") {
    Simulation sim{abc("intensity = 1, period = '10s', backoff = false")};
    sim.boot();
    sim.crash("a", 10s);
    CHECK(sim.crash("b", 10s - 1ns) == "start b");
    CHECK(sim.crash("c") == "stop b, stop a, exit 1");
}

TEST_CASE("backoff is capped, and is over once the child has stayed up for the period") {
    Simulation sim{
        "supervisor.root = { intensity = 'infinity', backoff = { min = '1s', max = '3s' } }\nworker.a = {}"};
    sim.boot();
    for (int i = 0; i < 4; ++i) sim.next("a", missing);
    CHECK(sim.crash("a") == "start a, [1s] start a, [3s] start a, [6s] start a, [9s] start a");
    sim.wait(10s);
    CHECK(sim.crash("a") == "start a");
}

TEST_CASE("a missing program is not tried in a tight loop, even with no backoff and no limit") {
    Simulation sim{"supervisor.root = { intensity = 'infinity', backoff = false }\nworker.a = {}"};
    sim.boot();
    sim.always("a", missing);
    CHECK(sim.crash("a", 250ms) == "start a, [100ms] start a, [200ms] start a");
}

TEST_CASE("a failed restart counts, and the child that failed is treated as the one that crashed") {
    const auto retry = [](const std::string& keys) {
        Simulation sim{abc(keys + ", backoff = false")};
        sim.boot();
        sim.next("b", missing);
        return sim.crash("a");
    };
    CHECK(retry("strategy = 'rest_for_one'") == "stop c, stop b, start a, start b, start b, start c");
    CHECK(retry("strategy = 'one_for_all'") ==
          "stop c, stop b, start a, start b, stop a, start a, start b, start c");
    CHECK(retry("strategy = 'rest_for_one', intensity = 1") ==
          "stop c, stop b, start a, start b, stop a, exit 1");
}

TEST_CASE("giving up sets saved state aside, and only a permanent supervisor comes back") {
    const auto file = [](const std::string& restart) {
        return "supervisor.web = { children = ['app', 'proxy'], intensity = 0, restart = '" + restart +
               "' }\nworker.app = {}\nworker.proxy = {}\nworker.db = {}";
    };
    Simulation permanent{file("permanent")};
    permanent.boot();
    CHECK(permanent.crash("app") == "stop proxy, start app, start proxy");
    CHECK(join(permanent.set_aside, " ") == "app proxy");

    Simulation transient{file("transient")};
    transient.boot();
    CHECK(transient.crash("app") == "stop proxy");
    CHECK(transient.status("web") == "failed");
}

TEST_CASE("the death of a child that was about to be stopped is not counted") {
    Simulation sim{abc("strategy = 'one_for_all', intensity = 1")};
    sim.always("c", slow);
    sim.boot();
    sim.crash("a", 500ms);
    CHECK(sim.crash("b") == "[500ms] start a, start b, start c");
}

TEST_CASE("a death waits for the restart in hand, but for one second at most") {
    Simulation sim{abc("strategy = 'rest_for_one'")};
    sim.boot();
    SUBCASE("a quick start") {
        sim.next("b", {.time_to_ready = 300ms});
        sim.crash("b", 0s);
        CHECK(sim.crash("a") == "[300ms] start c, stop c, stop b, start a, start b, start c");
    }
    SUBCASE("a start that hangs") {
        sim.next("b", never_ready);
        sim.crash("b", 0s);
        CHECK(sim.crash("a") == "[1s] stop b, start a, start b, start c");
    }
}

TEST_CASE("under one_for_one a slow start holds up no sibling") {
    Simulation sim{abc("")};
    sim.boot();
    sim.next("a", never_ready);
    sim.crash("a", 0s);
    CHECK(sim.crash("b", 0s) == "start b");
}

TEST_CASE("a crash loop too slow for the limit is named") {
    Simulation sim{"worker.a = {}"};
    sim.always("a", {.lifetime = 20s});
    sim.boot(70s);
    CHECK(sim.said("a is in a crash loop"));
    CHECK(is_crash_looping(sim.node("a"), sim.now()));
}

TEST_CASE("a child with autostart = false runs when named, and is dormant again after a normal end") {
    Simulation sim{
        "supervisor.root = { strategy = 'one_for_all' }\nworker.a = {}\nworker.task = { autostart = false }"};
    CHECK(sim.boot() == "start a");
    CHECK(sim.command(request::Start{.names = {"task"}}) == "start task, ok");
    CHECK(sim.exit("task", 0).empty());
    CHECK(sim.crash("a") == "start a");
}

TEST_CASE("a significant child's own end shuts its supervisor down, with its status") {
    const auto file = [](const std::string& rule) {
        return "supervisor.root = { auto_shutdown = '" + rule + R"(' }
            worker.sidecar = {}
            worker.one = { restart = "temporary", significant = true }
            worker.two = { restart = "temporary", significant = true })";
    };
    Simulation any{file("any_significant")};
    any.boot();
    CHECK(any.command(request::Stop{.names = {"two"}}) == "stop two, ok");
    CHECK(any.exit("one", 0) == "stop sidecar, exit 0");

    Simulation all{file("all_significant")};
    all.boot();
    CHECK(all.exit("one", 42).empty());
    CHECK(all.exit("two", 0) == "stop sidecar, exit 42");
}
