#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

constexpr const char* laptop_stack = R"(
    supervisor.root.children = ["db", "app", "extras", "seed", "report"]
    supervisor.app.children = ["api", "web"]
    supervisor.extras.children = ["mail", "search"]
    worker.db = {}
    worker.api = {}
    worker.web = {}
    worker.mail = {}
    worker.search = {}
    worker.seed = { autostart = false }
    worker.report = { schedule = { every = "1m" } }
)";

TEST_CASE("only starts the named children in their order, with or without autostart") {
    Simulation sim{laptop_stack};
    CHECK(sim.send(engine::Boot{.only = {"seed", "web", "db"}}, 5min) == "start db, start web, start seed");
    for (const char* name : {"api", "extras", "mail", "report"}) CHECK(sim.status(name) == "stopped");
    CHECK(sim.reload(laptop_stack, 5min).find("start") == std::string::npos);
}

TEST_CASE("a child that only has left out starts without its siblings") {
    Simulation sim{laptop_stack};
    CHECK(sim.send(engine::Boot{.only = {"app"}}) == "start api, start web");
    sim.command(request::Start{{"search"}});
    CHECK(sim.status("search") == "running");
    CHECK(sim.status("mail") == "stopped");
    sim.command(request::Start{{"extras"}});
    CHECK(sim.status("mail") == "running");
}

constexpr const char* with_spare = R"(
    supervisor.app.children = ["web", "spare"]
    worker.web = {}
    worker.spare = { start_at_boot = false }
)";

TEST_CASE("a worker with start_at_boot = false waits for a start, and is then like any other") {
    for (const char* name : {"spare", "app", "root"}) {
        Simulation sim{with_spare};
        CHECK(sim.boot() == "start web");
        CHECK(sim.status("spare") == "stopped");
        CHECK(sim.command(request::Start{{name}}) == "start spare, ok");
        CHECK(sim.exit("spare", 0) == "start spare");
        CHECK(sim.reload(with_spare) == "ok");
        CHECK(sim.status("spare") == "running");
    }
}

TEST_CASE("a restart by a supervisor does not start a worker with start_at_boot = false") {
    Simulation sim{std::string{with_spare} + "supervisor.app.intensity = 0"};
    sim.boot();
    CHECK(sim.crash("web") == "start web");
    CHECK(sim.said("app gives up"));
}

TEST_CASE("only starts a worker with start_at_boot = false if it names that worker") {
    CHECK(Simulation{with_spare}.send(engine::Boot{.only = {"spare"}}) == "start spare");
    CHECK(Simulation{with_spare}.send(engine::Boot{.only = {"app"}}) == "start web");
}

TEST_CASE("a worker with start_at_boot = false is stopped when a reload or a command adds it") {
    Simulation sim{"worker.db = {}"};
    sim.boot();
    CHECK(sim.reload(with_spare) == "stop db, start web, ok");
    CHECK(sim.status("spare") == "stopped");
    const spec::Tree other = tree_of("worker.late = { start_at_boot = false }");
    CHECK(sim.command(engine::AddChild{"app", other.root->supervisor->children.front()}) == "ok");
    CHECK(sim.command(request::Start{{"app"}}) == "start spare, start late, ok");
}

TEST_CASE("start_at_boot = false from the defaults leaves a pool's instances alone") {
    Simulation sim{"defaults.start_at_boot = false\n" + pool_file(1)};
    CHECK(sim.boot() == "start w@1");
}
