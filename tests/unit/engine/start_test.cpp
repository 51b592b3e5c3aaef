// What `start` and `restart` promise when they succeed, and what they say when they cannot keep to it.

#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

namespace {

const request::Start start_root{.names = {"root"}};
const request::Start start_pool{.names = {"pool"}};
const request::Restart roll{.names = {"pool"}, .rolling = true};

}  // namespace

TEST_CASE("start of a supervisor starts a child that has failed, at any depth") {
    Simulation sim{"supervisor.web = { children = ['a', 'b'] }\nworker.a = {}\nworker.b = {}"};
    sim.boot();
    sim.next("a", missing);
    sim.next("a", missing);
    CHECK(sim.command(request::Restart{.names = {"a"}}) == "stop a, start a, error");
    CHECK(sim.said("a stays down until `supctl start a`: web does not retry"));
    CHECK(sim.command(start_root) == "start a, error");
    CHECK(sim.command(start_root) == "start a, ok");
    CHECK(sim.command(start_root) == "ok");
}

TEST_CASE("start of a supervisor leaves what is temporary, done or dormant, and names a failure") {
    Simulation sim{
        "worker.a = { restart = 'temporary' }\nworker.b = { restart = 'transient' }\n"
        "worker.c = { autostart = false }"};
    sim.boot();
    sim.crash("a");
    sim.exit("b", 0);
    CHECK(sim.command(start_root) == "ok");
    CHECK(sim.said("a stays down until `supctl start a`, as it is temporary"));
}

TEST_CASE("start of a supervisor starts one below it that has given up") {
    Simulation sim{
        "supervisor.web = { children = ['a'], intensity = 0, restart = 'transient' }\nworker.a = {}"};
    sim.boot();
    sim.crash("a");
    CHECK(sim.status("web") == "failed");
    CHECK(sim.command(start_root) == "start a, ok");
}

TEST_CASE("start of a supervisor ends the backoff of a child, and waits for it") {
    Simulation sim{abc("backoff = { min = '5s', max = '5s' }")};
    sim.boot();
    sim.crash("a");
    sim.crash("a", 1s);
    sim.next("a", slow);
    CHECK(sim.command(start_root) == "start a, [1s] ok");
}

TEST_CASE("start of a worker that has sent STOPPING=1 waits until it runs again") {
    Simulation sim{"worker.a = { ready = 'notify', restart = 'temporary' }"};
    sim.next("a", {.time_to_stop = 2s});
    sim.boot();
    sim.announce_stop("a", 1s);
    CHECK(sim.status("a") == "stopping");
    CHECK(sim.command(request::Start{.names = {"a"}}, 0s) == "");
    SUBCASE("after its exit") { CHECK(sim.wait() == "[1s] start a, ok"); }
    SUBCASE("when it sends READY=1") { CHECK(sim.send(engine::StopWithdrawn{sim.run("a")}, 0s) == "ok"); }
}

TEST_CASE("a failed add or spawn is not said to stay down, since it leaves the tree") {
    Simulation sim{pool_file(0)};
    sim.boot();
    sim.next("w@1", missing);
    CHECK(sim.command(request::Spawn{.pool = "pool"}) == "start w@1, error");
    CHECK(!sim.said("stays down"));
}

TEST_CASE("a reload that changes nothing names a child that is still failed") {
    const std::string file = "worker.a = {}";
    Simulation sim{file};
    sim.boot();
    sim.next("a", missing);
    sim.command(request::Restart{.names = {"a"}});
    CHECK(!sim.said("\na stays down until `supctl start a`\n"));
    CHECK(sim.reload(file) == "ok");
    CHECK(sim.said("\na stays down until `supctl start a`\n"));
}

TEST_CASE("start fills a pool to the number of the file, or of the last scale") {
    Simulation sim{pool_file(2)};
    sim.boot();
    sim.command(request::Stop{.names = {"w@1", "w@2"}});
    CHECK(sim.command(start_pool) == "start w@1, start w@2, ok");
    sim.command(request::Scale{.pool = "pool", .count = 3});
    sim.command(request::Stop{.names = {"w@1", "w@3"}});
    CHECK(sim.command(start_root) == "start w@1, start w@3, ok");
    sim.command(request::Scale{.pool = "pool", .count = 0});
    CHECK(sim.command(start_pool) == "ok");
}

TEST_CASE("start does not run a pool's finished jobs again, even those that it no longer lists") {
    Simulation sim{pool_file(110)};
    sim.boot();
    for (int job = 1; job <= 110; ++job) sim.exit(fmt::format("w@{}", job), 0);
    CHECK(sim.command(start_pool) == "ok");
}

TEST_CASE("a restart of a pool says that it has undone scale") {
    Simulation sim{pool_file(1)};
    sim.boot();
    sim.command(request::Scale{.pool = "pool", .count = 2});
    CHECK(sim.command(request::Restart{.names = {"pool"}}) == "stop w@1, stop w@2, start w@1, ok");
    CHECK(sim.said("\npool was scaled to 2, and goes back to the 1 instance of the tree file"));
    CHECK(wanted_instances(sim.state(), sim.run("pool").node) == 1);
}

TEST_CASE("a second rolling restart waits for the first") {
    Simulation sim{pool_file(2)};
    for (const char* name : {"w@1", "w@2"}) sim.always(name, {.time_to_ready = 1s});
    sim.boot();
    CHECK(sim.command(roll, 1500ms) == "stop w@1, start w@1, [1s] stop w@2, start w@2");
    CHECK(sim.command(roll) == "[500ms] ok, stop w@1, start w@1, [1.5s] stop w@2, start w@2, [2.5s] ok");
}

TEST_CASE("a rolling restart does not stop the last running instance while another is coming back") {
    Simulation sim{pool_file(2)};
    sim.boot();
    sim.next("w@2", {.time_to_ready = 1s});
    sim.crash("w@2", 0s);
    CHECK(sim.command(roll) == "[1s] stop w@1, start w@1, stop w@2, start w@2, ok");
}

TEST_CASE("a rolling restart begins with the instance that an earlier one left down") {
    Simulation sim{pool_file(2)};
    sim.boot();
    sim.next("w@2", missing);
    sim.next("w@2", missing);
    CHECK(sim.command(roll) == "stop w@1, start w@1, stop w@2, start w@2, error");
    CHECK(sim.command(roll) == "start w@2, error");
}
