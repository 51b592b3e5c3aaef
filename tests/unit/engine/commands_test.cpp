#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

namespace {

spec::ChildPtr worker_to_add(const std::string& name, const std::string& keys = "") {
    const auto child =
        config::parse_worker(name, "command = 'true'\n" + keys, "/", *spec::empty_tree().defaults);
    REQUIRE(child);
    return *child;
}

}  // namespace

TEST_CASE("stopped by hand stays stopped, until a command names it or a supervisor above") {
    Simulation sim{abc("strategy = 'one_for_all'")};
    sim.boot();
    CHECK(sim.command(request::Stop{.names = {"b"}}) == "stop b, ok");
    CHECK(sim.crash("c") == "stop a, start a, start c");
    CHECK(sim.command(request::Start{.names = {"root"}}) == "start b, ok");
}

TEST_CASE("commands are goals") {
    Simulation sim{abc("")};
    sim.boot();
    CHECK(sim.command(request::Start{.names = {"a"}}) == "ok");
    CHECK(sim.command(request::Stop{.names = {"a", "c"}}) == "stop c, stop a, ok");
    CHECK(sim.command(request::Stop{.names = {"a"}}) == "ok");
    CHECK(sim.command(request::Restart{.names = {"b", "a"}}) == "stop b, start a, start b, ok");
}

TEST_CASE("a start by hand that fails is reported, and neither tried again nor counted") {
    Simulation sim{abc("intensity = 0")};
    sim.boot();
    sim.next("a", missing);
    CHECK(sim.command(request::Restart{.names = {"a"}}) == "stop a, start a, error");
    CHECK(sim.status("a") == "failed");
    CHECK(sim.status("root") == "running");
}

TEST_CASE("a stop interrupts a start and a backoff, and a start cuts a backoff short") {
    Simulation sim{abc("backoff = { min = '5s', max = '5s' }")};
    sim.boot();
    sim.crash("a");
    sim.crash("a", 1s);
    CHECK(sim.status("a") == "restarting");
    SUBCASE("stop") { CHECK(sim.command(request::Stop{.names = {"a"}}) == "ok"); }
    SUBCASE("start") {
        sim.next("a", never_ready);
        CHECK(sim.command(request::Start{.names = {"a"}}, 1s) == "start a");
        CHECK(report::waiting_for(sim.state(), 1, sim.now()) == "a to be ready");
        CHECK(sim.command(request::Stop{.names = {"a"}}) == "error, stop a, ok");
    }
}

TEST_CASE("a worker that is restarted in mid-boot keeps its place in the order") {
    Simulation sim{abc("")};
    sim.next("b", never_ready);
    sim.always("b", slow);
    sim.boot(1s);
    CHECK(sim.command(request::Restart{.names = {"b"}}) == "stop b, start b, [1s] start c, ok");
}

TEST_CASE("a forced stop releases an earlier one that hangs") {
    Simulation sim{"worker.a = { shutdown = 'infinity' }"};
    sim.always("a", ignores_stop);
    sim.boot();
    CHECK(sim.command(request::Stop{.names = {"a"}}) == "stop a");
    CHECK(sim.command(request::Stop{.names = {"a"}, .force = true}) == "kill a, ok, ok");
}

TEST_CASE("restart --cascade takes the siblings that a crash would, and does not count") {
    Simulation sim{abc("strategy = 'rest_for_one', intensity = 0")};
    sim.boot();
    CHECK(sim.command(request::Restart{.names = {"b"}, .cascade = true}) ==
          "stop c, stop b, start b, start c, ok");
}

TEST_CASE("supd outlives a stop or restart of root") {
    Simulation sim{"worker.a = {}"};
    sim.boot();
    CHECK(sim.command(request::Restart{.names = {"root"}}) == "stop a, start a, ok");
    CHECK(sim.command(request::Stop{.names = {"root"}}) == "stop a, ok");
    CHECK(sim.command(request::Start{.names = {"a"}}) == "error");
    CHECK(sim.said("start root first"));
    CHECK(sim.command(request::Shutdown{}) == "exit 0, ok");
}

TEST_CASE("a command with one wrong name does nothing, and suggests the right one") {
    Simulation sim{"worker.web = {}\nworker.db = {}"};
    sim.boot();
    CHECK(sim.command(request::Stop{.names = {"db", "wbe"}}) == "error");
    CHECK(sim.said(R"(did you mean "web"?)"));
}

TEST_CASE("an added child comes last, and is lost when its supervisor restarts") {
    Simulation sim{"supervisor.web = { children = ['app'], strategy = 'rest_for_one' }\nworker.app = {}"};
    sim.boot();
    CHECK(sim.command(engine::AddChild{"web", worker_to_add("extra")}) == "start extra, ok");
    CHECK(sim.crash("app") == "stop extra, start app, start extra");
    CHECK(sim.command(request::Restart{.names = {"web"}}) == "stop extra, stop app, start app, ok");
    CHECK(join(sim.forgotten, " ") == "extra");
}

TEST_CASE("add and remove refuse what makes no sense, and a failed add leaves nothing") {
    Simulation sim{"worker.app = {}"};
    sim.boot();
    const auto add = [&](const spec::ChildPtr& child) {
        return sim.command(engine::AddChild{"root", child});
    };
    CHECK(add(worker_to_add("app")) == "error");
    CHECK(add(worker_to_add("x", "links = ['nobody']")) == "error");
    CHECK(add(worker_to_add("x", "links = ['root']")) == "error");
    CHECK(sim.command(request::Remove{"app"}) == "error");
    sim.next("x", missing);
    CHECK(add(worker_to_add("x")) == "start x, error");
    CHECK(!sim.has("x"));
}

TEST_CASE("an added child's links leave with it") {
    Simulation sim{"worker.app = {}"};
    sim.boot();
    const spec::ChildPtr linked = worker_to_add("x", "links = ['app']");
    sim.command(engine::AddChild{"root", linked});
    CHECK(sim.crash("app", 1min) == "stop x, start app, start x");
    CHECK(sim.command(request::Remove{"x"}) == "stop x, ok");
    sim.command(engine::AddChild{"root", worker_to_add("x")});
    CHECK(sim.crash("app") == "start app");
}

TEST_CASE("a link that two added workers declare is one, and outlasts the removal of either") {
    Simulation sim{"supervisor.root = { intensity = 'infinity', backoff = false }\nworker.app = {}"};
    sim.boot();
    sim.command(engine::AddChild{"root", worker_to_add("x")});
    sim.command(engine::AddChild{"root", worker_to_add("y", "links = ['x']")});
    sim.command(request::Remove{"x"});
    sim.command(engine::AddChild{"root", worker_to_add("x", "links = ['y']")});
    CHECK(links_of(sim.state(), sim.run("x").node).size() == 1);

    sim.command(request::Remove{"x"});
    sim.command(engine::AddChild{"root", worker_to_add("x")});
    CHECK(sim.crash("x") == "stop y, start x, start y");
    sim.command(request::Remove{"y"});
    CHECK(sim.state().link_edges.empty());
}

TEST_CASE("a pool's instances keep their arguments, and a restarted pool has just its own") {
    Simulation sim{pool_file(2)};
    CHECK(sim.boot() == "start w@1, start w@2");
    CHECK(sim.command(request::Spawn{.pool = "pool", .id = "x", .args = {"-v"}}) == "start w@x, ok");
    CHECK(sim.crash("w@x") == "start w@x");
    CHECK(join(instance_args(sim.state(), sim.run("w@x").node), " ") == "-v");
    CHECK(sim.command(request::Stop{.names = {"w@1"}}) == "stop w@1, ok");
    CHECK(!sim.has("w@1"));
    CHECK(sim.command(request::Restart{.names = {"pool"}}) == "stop w@2, stop w@x, start w@1, start w@2, ok");
}

TEST_CASE("scale fills the gaps first, and takes the newest away first") {
    Simulation sim{pool_file(3)};
    sim.boot();
    sim.command(request::Stop{.names = {"w@2"}});
    CHECK(sim.command(request::Scale{.pool = "pool", .count = 4}) == "start w@2, start w@4, ok");
    CHECK(sim.command(request::Scale{.pool = "pool", .count = 3}) == "stop w@4, ok");
    CHECK(sim.command(request::Scale{.pool = "pool", .count = UINT32_MAX}) == "error");
}

TEST_CASE("a rolling restart goes one ready instance at a time, and halts at a failure") {
    Simulation sim{pool_file(3)};
    sim.boot();
    sim.next("w@1", slow);
    sim.next("w@2", missing);
    CHECK(sim.command(request::Restart{.names = {"pool"}, .rolling = true}) ==
          "stop w@1, start w@1, [1s] stop w@2, start w@2, error");
}

TEST_CASE("a pool of short jobs does not grow for ever") {
    Simulation sim{pool_file(0)};
    sim.boot();
    for (int job = 1; job <= 150; ++job) {
        sim.command(request::Spawn{.pool = "pool"});
        sim.exit(fmt::format("w@{}", job), 0);
    }
    CHECK(!sim.has("w@50"));
    CHECK(sim.status("w@51") == "done");
}
