#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

namespace {

const sim::Behaviour dies_after_a_second{.lifetime = 1s};
const request::SurgeRestart surge{.names = {"pool"}};

std::string release(std::string_view name, int instances, std::string_view keys = "") {
    return fmt::format(
        "supervisor.pool = {{ strategy = 'simple_one_for_one', children = ['w'], instances = {} }}\n"
        "worker.w = {{ command = '{}', ready = 'notify', min_uptime = '2s'{} }}\n",
        instances, name, keys);
}

std::string reload_rolling(Simulation& sim, const std::string& file, Duration time = forever) {
    return sim.command(engine::ReloadTree{.root = tree_of(file).root, .rolling = true}, time);
}

std::string release_of(const Simulation& sim, const std::string& name) {
    return sim.node(name).spec->command.argv.back();
}

bool runs(const Simulation& sim, const std::string& name, std::string_view release) {
    return sim.status(name) == "running" && release_of(sim, name).find(release) != std::string::npos;
}

}  // namespace

TEST_CASE("min_uptime counts from the ready condition, and not against start_timeout") {
    Simulation sim{"worker.a = { ready = 'notify', min_uptime = '5s', start_timeout = '2s' }\nworker.b = {}"};
    sim.next("a", slow);
    CHECK(sim.boot(3s) == "start a");
    CHECK(sim.status("a") == "starting");
    sim.send(engine::BecameReady{sim.run("a")}, 0s);
    CHECK(sim.send(engine::ExtendTimeout{sim.run("a"), 1min}) == "[3s] start b");
}

TEST_CASE("an exit or a failed check within min_uptime is a failed start") {
    Simulation sim{"worker.a = { min_uptime = '2s', autostart = false }"};
    sim.boot();
    sim.next("a", dies_after_a_second);
    CHECK(sim.command(request::Start{.names = {"a"}}) == "start a, [1s] error");
    CHECK(sim.said("before it was ready (it stayed up for 1s of its min_uptime of 2s)"));
    sim.command(request::Start{.names = {"a"}}, 1s);
    CHECK(sim.send(engine::HealthFailed{sim.run("a")}) == "stop a, error");
}

TEST_CASE("a worker that says STOPPING=1 within min_uptime does not become ready") {
    Simulation sim{"worker.a = { ready = 'notify', min_uptime = '2s', autostart = false }"};
    sim.boot();
    sim.next("a", {.time_to_stop = 4s});
    sim.command(request::Start{.names = {"a"}}, 1s);
    CHECK(sim.announce_stop("a") == "stop checking a, [4s] error");
}

TEST_CASE("the successor of such a worker gets a min_uptime of its own") {
    Simulation sim{"worker.a = { pid_file = 'a.pid', min_uptime = '2s', autostart = false }"};
    sim.boot();
    sim.command(request::Start{.names = {"a"}}, 1s);
    sim.send(engine::StopAnnounced{sim.run("a")}, 0s);
    CHECK(sim.hand_over("a", 0, 0s) == "[2s] ok");
}

TEST_CASE("a surge keeps the pool at its size, and takes the same extra ID each time") {
    Simulation sim{release("old", 2)};
    sim.boot();
    for (int deploys = 0; deploys < 2; ++deploys) {
        CHECK(sim.command(surge) ==
              "start w@3, [2s] stop w@1, start w@1, [4s] stop w@2, start w@2, [6s] stop w@3, ok");
    }
    CHECK(!sim.has("w@3"));
}

TEST_CASE("if the extra instance fails, nothing else is touched") {
    Simulation sim{release("old", 1, ", links = ['db'], keep_trying = true") + "worker.db = {}"};
    sim.boot();
    sim.always("w@2", dies_after_a_second);
    CHECK(sim.command(surge) == "start w@2, [1s] error");
    CHECK(!sim.has("w@2"));
    CHECK(sim.said("w@2 was the extra instance, and has been removed"));
    CHECK(!sim.said("supctl start"));
    CHECK(!sim.said("keeps trying"));
}

TEST_CASE("the extra instance takes the place of one that fails later, until that is back") {
    Simulation sim{release("old", 1)};
    sim.boot();
    sim.next("w@1", missing);
    CHECK(sim.command(surge) == "start w@2, [2s] stop w@1, start w@1, error");
    CHECK(sim.status("w@2") == "running");
    SUBCASE("by start") {
        CHECK(sim.command(request::Start{.names = {"pool"}}) == "start w@1, [2s] stop w@2, ok");
    }
    SUBCASE("by the next surge, however many fail before it") {
        sim.next("w@1", missing);
        CHECK(sim.command(surge) == "start w@3, [2s] start w@1, stop w@3, error");
        CHECK(sim.command(surge) == "start w@3, [2s] start w@1, [4s] stop w@2, stop w@3, ok");
    }
    SUBCASE("and not when the failed one is removed") {
        CHECK(sim.command(request::Stop{.names = {"w@1"}}) == "ok");
        CHECK(sim.command(request::Scale{.pool = "pool", .count = 0}) == "stop w@2, ok");
    }
}

TEST_CASE("a surge waits for an instance that has crashed, before it stops the next") {
    Simulation sim{release("old", 2)};
    sim.boot();
    sim.command(surge, 3s);
    CHECK(sim.crash("w@3") == "start w@3, [2s] stop w@2, start w@2, [4s] stop w@3, ok");
}

TEST_CASE("a surge does not wait for an old instance that never becomes ready") {
    Simulation sim{release("old", 2)};
    sim.boot();
    sim.next("w@2", never_ready);
    sim.crash("w@2", 0s);
    CHECK(sim.command(surge) ==
          "start w@3, [2s] stop w@2, start w@2, [4s] stop w@1, start w@1, [6s] stop w@3, ok");
}

TEST_CASE("scale in the middle of a surge gives the number that it was asked for") {
    Simulation sim{release("old", 2)};
    sim.boot();
    sim.command(surge, 3s);
    CHECK(sim.command(request::Scale{.pool = "pool", .count = 2}, 0s) == "ok");
    CHECK(sim.command(request::Scale{.pool = "pool", .count = 3}) ==
          "ok, [1s] start w@4, [3s] stop w@2, start w@2, [5s] stop w@4, ok");
    CHECK(sim.status("w@3") == "running");
}

TEST_CASE("a rolling reload does the rest first, and then surges through each changed pool") {
    Simulation sim{release("old", 2) + "worker.x = { command = 'old' }"};
    sim.boot();
    CHECK(
        reload_rolling(sim, release("new", 2) + "worker.x = { command = 'new' }") ==
        "stop x, start x, start w@3, [2s] stop w@1, start w@1, [4s] stop w@2, start w@2, [6s] stop w@3, ok");
    CHECK(runs(sim, "w@2", "new"));
    CHECK(reload_rolling(sim, release("new", 2, ", shutdown = '1s'") + "worker.x = { command = 'new' }") ==
          "ok");
}

TEST_CASE("a failure outside the pools halts a rolling reload, but not the other starts") {
    const auto others = [](std::string_view name) {
        return fmt::format("worker.x = {{ command = '{0}' }}\nworker.y = {{ command = '{0}' }}", name);
    };
    Simulation sim{release("old", 1) + others("old")};
    sim.boot();
    sim.next("x", missing);
    CHECK(reload_rolling(sim, release("new", 1) + others("new")) ==
          "stop y, stop x, start x, start y, error");
    CHECK(runs(sim, "w@1", "old"));
}

TEST_CASE("after a rolling reload has halted, each instance goes by its own settings") {
    Simulation sim{release("old", 1)};
    sim.boot();
    sim.next("w@2", dies_after_a_second);
    CHECK(reload_rolling(sim, release("new", 1)) == "start w@2, [1s] error");
    CHECK(sim.said("w@1 keeps the old settings"));
    CHECK(sim.crash("w@1") == "start w@1");
    CHECK(runs(sim, "w@1", "old"));
    const std::string surged = "start w@2, [2s] stop w@1, start w@1, [4s] stop w@2, ok";
    SUBCASE("the old file restarts nothing") { CHECK(sim.reload(release("old", 1)) == "ok"); }
    SUBCASE("the same file is tried again") { CHECK(reload_rolling(sim, release("new", 1)) == surged); }
    SUBCASE("a plain reload applies it at once") {
        CHECK(sim.reload(release("new", 1)) == "stop w@1, start w@1, [2s] ok");
    }
    SUBCASE("a rolling restart applies it") {
        CHECK(sim.command(surge) == surged);
        CHECK(runs(sim, "w@1", "new"));
    }
    CHECK(!is_outdated(sim.state(), find(sim.state(), "w@1")));
}

TEST_CASE("a rolling reload that has halted half way can be taken back, or tried again") {
    Simulation sim{release("old", 3)};
    sim.boot();
    sim.next("w@2", missing);
    CHECK(reload_rolling(sim, release("new", 3)) ==
          "start w@4, [2s] stop w@1, start w@1, [4s] stop w@2, start w@2, error");
    SUBCASE("back") {
        CHECK(reload_rolling(sim, release("old", 3)) ==
              "start w@2, [2s] stop w@4, start w@5, [4s] stop w@1, start w@1, [6s] stop w@5, ok");
    }
    SUBCASE("again") {
        CHECK(reload_rolling(sim, release("new", 3)) ==
              "start w@5, [2s] start w@2, [4s] stop w@3, start w@3, [6s] stop w@4, stop w@5, ok");
    }
}

TEST_CASE("a reload in the middle of a rolling reload rolls too") {
    Simulation sim{release("old", 2)};
    sim.boot();
    reload_rolling(sim, release("new", 2), 1s);
    CHECK(sim.reload(release("new", 2)) ==
          "[1s] stop w@1, start w@1, [3s] stop w@2, start w@2, [5s] stop w@3, ok, ok");
}

TEST_CASE("an instance that is a supervisor is replaced as a whole, with its new children") {
    const std::string pool =
        "supervisor.pool = { strategy = 'simple_one_for_one', children = ['s'], instances = 1 }\n";
    Simulation sim{pool +
                   "supervisor.s = { children = ['a', 'b'] }\nworker.a = { command = 'old' }\nworker.b = {}"};
    sim.boot();
    CHECK(
        reload_rolling(
            sim,
            pool +
                "supervisor.s = { children = ['a', 'c'] }\nworker.a = { command = 'new' }\nworker.c = {}") ==
        "start a@2, start c@2, stop b@1, stop a@1, start a@1, start c@1, stop c@2, stop a@2, ok");
    CHECK(join(sim.forgotten, " ") == "b@1 a@2 c@2");
}

TEST_CASE("reload NAME runs the reload_command, and sends the reload_signal only if that succeeds") {
    Simulation sim{
        "worker.a = { command = 'a', reload_command = 'check', reload_signal = 'HUP' }\n"
        "worker.b = { reload_signal = 'USR1' }\nworker.c = {}"};
    sim.next("a", {.reload_command_works = false});
    sim.always("a", {.reload_command_time = 1s});
    sim.boot();
    const request::ReloadWorkers all{.names = {"root"}};
    CHECK(sim.command(all) == "USR1 to b, error");
    CHECK(sim.said("the reload_command of a failed: exit status 1"));
    sim.crash("a");
    CHECK(sim.command(all) == "[1s] HUP to a, USR1 to b, ok");
    CHECK(sim.command(request::ReloadWorkers{.names = {"b", "c"}}) == "error");
    CHECK(sim.said("c has no reload_signal or reload_command"));

    const request::ReloadWorkers a{.names = {"a"}};
    sim.command(a, 0s);
    SUBCASE("a second caller gets a run of its own") {
        CHECK(sim.command(a) == "[1s] HUP to a, ok, [2s] HUP to a, ok");
    }
    SUBCASE("it ends with its worker") {
        CHECK(sim.crash("a") == "error, [100ms] start a");
        CHECK(sim.said("a exited with status 3 while its reload_command ran"));
    }
}

TEST_CASE("a worker that is not ready gets no reload_signal, of which it might die") {
    Simulation sim{"worker.a = { ready = 'notify', reload_signal = 'HUP' }"};
    sim.next("a", slow);
    sim.boot(0s);
    CHECK(sim.command(request::ReloadWorkers{.names = {"a"}}) == "error");
    CHECK(sim.said("a is starting, so it was not reloaded"));
}
