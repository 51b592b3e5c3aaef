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
