#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

namespace {

std::string followed_pool(std::string_view keys) {
    return fmt::format(
        "supervisor.pool = {{ strategy = 'simple_one_for_one', children = ['w'], intensity = 0 }}\n"
        "worker.w = {{ {} }}",
        keys);
}

const request::Spawn followed_spawn{.pool = "pool", .follow = true};

}  // namespace

TEST_CASE("a followed instance that its pool would restart is removed, and uses none of the restart limit") {
    for (const auto& [keys, code] : {std::pair{"restart = 'permanent'", 0},
                                     {"restart = 'transient'", 3},
                                     {"restart = 'transient', recycle = true", 0}}) {
        Simulation sim{followed_pool(keys)};
        sim.boot();
        CHECK(sim.command(followed_spawn) == "start w@1, ok");
        CHECK(sim.exit("w@1", static_cast<uint8_t>(code)) == "end of request 1");
        CHECK_FALSE(sim.has("w@1"));
        CHECK(sim.status("pool") == "running");
    }
}

TEST_CASE("any other followed instance stays listed, and is then an ordinary one") {
    Simulation sim{followed_pool("restart = 'temporary'")};
    sim.boot();
    sim.command(followed_spawn);
    CHECK(sim.crash("w@1") == "end of request 1");
    CHECK(sim.status("w@1") == "failed");
    CHECK(sim.command(request::Start{{"w@1"}}) == "start w@1, ok");
    CHECK(sim.send(engine::CallerLeft{1}).empty());
    CHECK(sim.crash("w@1").empty());
}

TEST_CASE("an instance whose caller has left is stopped by its own rules, and no other is") {
    Simulation sim{followed_pool("shutdown = '2s'")};
    sim.boot();
    sim.next("w@1", ignores_stop);
    sim.command(followed_spawn);
    sim.command(followed_spawn);
    CHECK(sim.send(engine::CallerLeft{1}) == "stop w@1, [2s] kill w@1, end of request 1");
    CHECK_FALSE(sim.has("w@1"));
    CHECK(sim.status("w@2") == "running");
}

TEST_CASE("a caller may leave while its instance starts, or waits for another try") {
    Simulation sim{followed_pool("ready = 'notify', start_retries = 3")};
    sim.boot();
    sim.next("w@1", never_ready);
    sim.command(followed_spawn, 1s);
    CHECK(sim.send(engine::CallerLeft{1}) == "stop w@1, error, end of request 1");
    sim.always("w@2", missing);
    sim.command(followed_spawn, 50ms);
    CHECK(sim.send(engine::CallerLeft{2}) == "end of request 2, error");
    CHECK_FALSE(sim.has("w@2"));
}

TEST_CASE("a followed instance is still followed after a reload has restarted it") {
    Simulation sim{followed_pool("")};
    sim.boot();
    sim.command(request::Spawn{.pool = "pool", .env = {"A=1"}, .follow = true});
    CHECK(sim.reload(followed_pool("nice = 1")) == "stop w@1, start w@1, ok");
    CHECK(instance_env(sim.state(), sim.run("w@1").node) == std::vector<std::string>{"A=1"});
    CHECK(sim.crash("w@1") == "end of request 1");
    CHECK(sim.state().instance_env.empty());
}

TEST_CASE("the extra instance of a rolling restart has the variables of the one that it stands in for") {
    Simulation sim{followed_pool("ready = 'notify'")};
    sim.boot();
    sim.command(request::Spawn{.pool = "pool", .id = "x", .env = {"A=1"}});
    sim.always("w@1", slow);
    sim.command(request::SurgeRestart{{"pool"}}, 500ms);
    CHECK(instance_env(sim.state(), sim.run("w@1").node) == std::vector<std::string>{"A=1"});
}
