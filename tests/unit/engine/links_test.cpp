#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

TEST_CASE("a link passes on abnormal ends only, in both directions") {
    Simulation sim{"supervisor.root = { backoff = false }\nworker.a = { links = ['b'] }\nworker.b = {}"};
    sim.boot();
    CHECK(sim.crash("a") == "stop b, start a, start b");
    CHECK(sim.crash("b") == "stop a, start b, start a");
    CHECK(sim.exit("a", 0) == "start a");
    CHECK(sim.command(request::Restart{.names = {"a"}}) == "stop a, start a, ok");
}

TEST_CASE("a cycle of links visits each worker once") {
    Simulation sim{
        "worker.a = { links = ['b'] }\nworker.b = { links = ['c'] }\nworker.c = { links = ['a'] }"};
    sim.always("c", slow);
    sim.boot();
    CHECK(sim.crash("a") == "stop b, stop c, start a, start b, [1s] start c");
}

TEST_CASE("trap_exit turns a link into a message, and a monitor hears of every end") {
    Simulation sim{R"(
        worker.db = {}
        worker.trapper = { links = ["db"], trap_exit = true }
        worker.watcher = { monitors = ["db"] })"};
    sim.boot();
    CHECK(sim.crash("db") == "DOWN db to watcher, EXIT db to trapper, start db");
    CHECK(sim.command(request::Stop{.names = {"db"}}) == "stop db, DOWN db to watcher, ok");
    CHECK(sim.crash("watcher") == "start watcher");
}

TEST_CASE("a link made or undone by hand lasts until either worker ends") {
    Simulation sim{
        "supervisor.root = { backoff = false, intensity = 9 }\nworker.a = { links = ['c'] }\nworker.b = "
        "{}\nworker.c = {}"};
    sim.boot();
    sim.command(request::Link{.names = {"a", "b"}});
    sim.command(request::Unlink{.names = {"a", "c"}});
    CHECK(sim.crash("a") == "stop b, start a, start b");
    CHECK(sim.crash("a") == "stop c, start a, start c");
}

TEST_CASE("a link does not upset the order of a shutdown") {
    Simulation sim{"worker.a = { links = ['b'] }\nworker.b = {}\nworker.c = {}"};
    sim.always("c", slow);
    sim.boot();
    sim.command(request::Shutdown{}, 0s);
    CHECK(sim.crash("b") == "[1s] stop a, exit 0, ok");
}

TEST_CASE("within a pool of supervisors a link stays inside its instance") {
    Simulation sim{R"(
        supervisor.pool = { strategy = "simple_one_for_one", children = ["pair"], instances = 2 }
        supervisor.pair = { children = ["app", "proxy"] }
        worker.app = { links = ["proxy"] }
        worker.proxy = {})"};
    sim.boot();
    CHECK(sim.crash("app@2") == "stop proxy@2, start app@2, start proxy@2");
}

TEST_CASE("a link stays inside its instance even when the partner's pool there is empty") {
    Simulation sim{R"(
        supervisor.tenants = { strategy = "simple_one_for_one", children = ["tenant"], instances = 2 }
        supervisor.tenant = { children = ["db", "jobs"] }
        supervisor.jobs = { strategy = "simple_one_for_one", children = ["job"], instances = 1 }
        worker.db = { links = ["job"] }
        worker.job = {})"};
    sim.boot();
    sim.command(request::Scale{.pool = "jobs@1", .count = 0});
    CHECK(sim.crash("db@1") == "start db@1");
}

TEST_CASE("a monitor in another pool watches every instance, whatever their IDs") {
    Simulation sim{R"(
        supervisor.shards = { strategy = "simple_one_for_one", children = ["shard"], instances = 1 }
        supervisor.routers = { strategy = "simple_one_for_one", children = ["router"], instances = 2 }
        worker.shard = {}
        worker.router = { monitors = ["shard"] })"};
    sim.boot();
    CHECK(sim.crash("shard@1") == "DOWN shard@1 to router@1, DOWN shard@1 to router@2, start shard@1");
}

TEST_CASE("a crash that has reached one instance's pool goes on to the others through a worker outside") {
    Simulation sim{R"(
        supervisor.root = { children = ["cache", "tenants"] }
        supervisor.tenants = { strategy = "simple_one_for_one", children = ["tenant"], instances = 2 }
        supervisor.tenant = { children = ["db", "jobs"] }
        supervisor.jobs = { strategy = "simple_one_for_one", children = ["job"], instances = 2 }
        worker.cache = { links = ["job"] }
        worker.db = { links = ["job"] }
        worker.job = {})"};
    sim.boot();
    CHECK(sim.crash("db@1").starts_with(
        "stop job@1@1, stop job@1@2, stop cache, stop job@2@1, stop job@2@2, stop db@2, start"));
}

TEST_CASE("an instance that is unlinked from the one that crashed is still reached through the others") {
    Simulation sim{R"(
        supervisor.root = { children = ["left", "right"] }
        supervisor.left = { strategy = "simple_one_for_one", children = ["a"], instances = 2 }
        supervisor.right = { strategy = "simple_one_for_one", children = ["b"], instances = 2 }
        worker.a = { links = ["b"] }
        worker.b = {})"};
    sim.boot();
    sim.command(request::Unlink{.names = {"a@1", "b@2"}});
    CHECK(sim.crash("a@1").starts_with("stop b@1, stop a@2, stop b@2, start"));
}
