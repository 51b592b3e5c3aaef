#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

namespace {

// A tree whose only child is the supervisor process "sub".
spec::ChildPtr tree_with_shutdown(std::string_view timeout) {
    spec::Child root = *tree_of(fmt::format("worker.sub = {{ shutdown = '{}' }}", timeout)).root;
    spec::Supervisor rules = *root.supervisor;
    spec::Child sub = *rules.children.front();
    spec::Worker worker = *sub.worker;
    worker.exec_context.tree_file = "sub.toml";
    sub.worker = std::make_shared<spec::Worker>(worker);
    rules.children = {std::make_shared<spec::Child>(sub)};
    root.supervisor = std::make_shared<spec::Supervisor>(rules);
    return std::make_shared<spec::Child>(root);
}

const sim::Behaviour leaves_deaf_worker{.time_to_stop = forever, .family_time_to_stop = forever};

}  // namespace

TEST_CASE("what a killed supervisor process leaves is killed in the end") {
    Simulation sim{tree_with_shutdown("infinity")};
    sim.always("sub", leaves_deaf_worker);
    sim.boot();
    CHECK(sim.exit("sub", 1) == "sweep sub, [10s] kill sub, start sub");
    CHECK(sim.command(request::Shutdown{}) == "stop sub");
    CHECK(sim.exit("sub", 1) == "sweep sub, [10s] kill sub, exit 0, ok");
}

TEST_CASE("what is left of a supervisor process gets the time that it asks for, unless shutdown is set") {
    for (const auto& [timeout, trace] :
         {std::pair{"infinity", "[10s] kill sub, start sub"}, {"9s", "[1s] kill sub, start sub"}}) {
        Simulation sim{tree_with_shutdown(timeout)};
        sim.next("sub", leaves_deaf_worker);
        sim.boot();
        sim.exit("sub", 1, 8s);
        CHECK(sim.send(engine::ExtendTimeout{sim.run("sub"), 10s}) == trace);
    }
}
