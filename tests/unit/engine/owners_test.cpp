#include <ctime>

#include "simulation.hpp"
#include "supd/engine/consistency.hpp"
#include "supd/report/plan.hpp"
#include "supd/report/status.hpp"
#include "supd/report/why.hpp"

using namespace supd;
using namespace supd::test;

namespace {

std::string job_server(std::string_view server_keys = "", std::string_view job_keys = "restart = 'temporary'",
                       std::string_view pool_keys = "instances = 0") {
    return fmt::format(
        "supervisor.root = {{ children = ['jobs', 'server', 'other'], backoff = false }}\n"
        "supervisor.jobs = {{ strategy = 'simple_one_for_one', children = ['job'], {} }}\n"
        "worker.job = {{ {} }}\nworker.server = {{ {} }}\nworker.other = {{}}\n",
        pool_keys, job_keys, server_keys);
}

constexpr std::string_view trapping = "trap_exit = true";

request::Spawn job_of(const std::string& owner) { return {.pool = "jobs", .owner = owner}; }

// A tree that has booted, and whose server owns that many jobs.
struct JobServer : Simulation {
    JobServer(const std::string& file, int jobs) : Simulation(file) {
        boot();
        for (int count = 0; count < jobs; ++count) command(job_of("server"));
    }

    std::string node_json(const std::string& name) const {
        return report::status_json(state(), find(state(), name), now(),
                                   [](engine::NodeId) { return report::ProcessStatus{}; });
    }
    std::string why(const std::string& name) const {
        return report::why_json(state(), {}, find(state(), name), now());
    }
};

bool has_text(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

}  // namespace

TEST_CASE("an owned instance is removed however the owner's run ends, and before its next run") {
    JobServer sim{job_server("", "restart = 'permanent'"), 0};
    sim.always("job@1", slow);
    sim.command(job_of("server"));
    SUBCASE("a crash") { CHECK(sim.crash("server") == "stop job@1, [1s] start server"); }
    SUBCASE("a normal exit") {
        CHECK(sim.exit("server", 0) == "stop job@1, [1s] start server");
        CHECK(sim.said("was stopped with its owner server"));
    }
    SUBCASE("a stop") { CHECK(sim.command(request::Stop{{"server"}}) == "stop server, stop job@1, [1s] ok"); }
    SUBCASE("a stop by force") {
        CHECK(sim.command(request::Stop{{"server"}, true}) == "kill server, kill job@1, ok");
    }
    SUBCASE("a restart") {
        CHECK(sim.command(request::Restart{{"server"}}) == "stop server, stop job@1, [1s] start server, ok");
    }
    SUBCASE("a reload") {
        CHECK(sim.reload(job_server("command = 'false'", "restart = 'permanent'")) ==
              "stop server, stop job@1, [1s] start server, ok");
    }
    SUBCASE("a removal") {
        CHECK(sim.reload("supervisor.root = { children = ['jobs'] }\nworker.job = {}\n"
                         "supervisor.jobs = { strategy = 'simple_one_for_one', children = ['job'], "
                         "instances = 0 }") == "stop other, stop server, stop job@1, [1s] ok");
    }
    CHECK_FALSE(sim.has("job@1"));
    CHECK(sim.state().owners.by_owner.empty());
}

TEST_CASE("an owner's instances go too if they have finished, or wait for a restart") {
    JobServer sim{job_server(trapping, "restart = 'transient'"), 2};
    sim.exit("job@1", 0);
    sim.crash("job@2");
    sim.crash("job@2", 0s);
    REQUIRE(sim.status("job@2") == "restarting");
    CHECK(sim.crash("server") == "start server");
    CHECK(children_of(sim.state(), find(sim.state(), "jobs")).empty());
}

TEST_CASE(
    "a crash of an instance ends an owner that does not trap exits, and uses none of the pool's limit") {
    JobServer sim{job_server("", "restart = 'transient'", "instances = 0, intensity = 0"), 3};
    CHECK(sim.exit("job@3", 0).empty());
    CHECK(sim.crash("job@1") == "stop server, stop job@2, start server");
    CHECK(sim.said("was stopped through its link to job@1"));
    CHECK(sim.node("jobs").restarts == 0);
    CHECK_FALSE(sim.has("job@1"));
}

TEST_CASE("an instance that cannot be run, or crashes before it is ready, is not missed") {
    const sim::Behaviour crashes{.time_to_ready = forever, .lifetime = 0s};
    for (const sim::Behaviour& behaviour : {missing, crashes}) {
        JobServer trapper{job_server(trapping, "ready = 'notify'"), 0};
        trapper.always("job@1", behaviour);
        CHECK(trapper.command(job_of("server")) == "start job@1, EXIT job@1 to server, error");

        JobServer linked{job_server("", "ready = 'notify'"), 0};
        linked.always("job@1", behaviour);
        CHECK(linked.command(job_of("server")) == "start job@1, stop server, error, start server");
        CHECK(linked.said(behaviour.executable ? "job@1 exited with status 1 before" : "job@1 could not be"));
    }
}

TEST_CASE("an owner that traps exits hears once of every end of its instances") {
    JobServer sim{job_server("trap_exit = true, links = ['job']"), 4};
    CHECK(sim.exit("job@1", 0) == "EXIT job@1 to server");
    CHECK(sim.crash("job@2") == "EXIT job@2 to server");
    CHECK(sim.command(request::Stop{{"job@3"}}) == "stop job@3, EXIT job@3 to server, ok");
    CHECK(sim.command(request::Restart{{"jobs"}}) == "stop job@4, EXIT job@4 to server, ok");
    sim.command(request::Spawn{.pool = "jobs", .id = "free"});
    CHECK(sim.exit("job@free", 0).empty());
}

TEST_CASE("an owner that is stopping still hears of its instances, but gets no more") {
    JobServer sim{job_server(trapping), 0};
    sim.always("server", slow);
    sim.command(request::Restart{{"server"}});
    sim.command(job_of("server"));
    sim.command(request::Stop{{"server"}}, 0s);
    CHECK(sim.exit("job@1", 0, 0s) == "EXIT job@1 to server");
    CHECK(sim.command(job_of("server"), 0s) == "error");
    CHECK(sim.said("server is stopping, so it cannot own an instance"));
}

TEST_CASE("an owner that has been killed is sent nothing") {
    JobServer sim{job_server(trapping), 0};
    sim.always("server", {.time_to_die = 1s});
    sim.command(request::Restart{{"server"}});
    sim.command(job_of("server"));
    CHECK(sim.command(request::Stop{.names = {"server"}, .force = true}, 0s) == "kill server");
    CHECK(sim.exit("job@1", 0, 0s).empty());
}

TEST_CASE("an instance that traps exits hears of its owner's end, and is removed all the same") {
    JobServer sim{job_server("", trapping), 1};
    CHECK(sim.crash("server") == "EXIT server to job@1, stop job@1, start server");
}

TEST_CASE("an owner may be starting, but must be a worker that is up") {
    JobServer sim{job_server("ready = 'notify', start_timeout = '5s'"), 0};
    CHECK(sim.command(job_of("sever")) == "error");
    CHECK(sim.said(R"(did you mean "server"?)"));
    CHECK(sim.command(job_of("root")) == "error");
    CHECK(sim.said("root is a supervisor, and only a worker can own an instance"));
    sim.command(request::Stop{{"server"}});
    CHECK(sim.command(job_of("server")) == "error");
    CHECK(sim.said("server is stopped, so it cannot own an instance"));

    sim.next("server", never_ready);
    sim.command(request::Start{{"server"}}, 0s);
    CHECK(sim.command(job_of("server"), 0s) == "start job@1, ok");
    CHECK(sim.wait() == "[5s] stop server, stop job@1, error");
}

TEST_CASE("an instance that its pool restarts stays owned and linked") {
    JobServer sim{job_server(trapping, "restart = 'permanent'", "instances = 0, backoff = false"), 1};
    CHECK(sim.crash("job@1") == "EXIT job@1 to server, start job@1");
    CHECK(sim.exit("job@1", 0) == "EXIT job@1 to server, start job@1");
    CHECK(sim.exit("server", 0) == "stop job@1, start server");
}

TEST_CASE("an owned instance can own others, which go in their turn") {
    JobServer sim{job_server(), 1};
    sim.always("job@2", slow);
    sim.command(job_of("job@1"));
    SUBCASE("a stop") {
        CHECK(sim.command(request::Stop{{"server"}}) == "stop server, stop job@1, stop job@2, [1s] ok");
    }
    SUBCASE("a crash at the bottom") { CHECK(sim.crash("job@2") == "stop job@1, stop server, start server"); }
    CHECK(sim.state().owners.by_instance.empty());
}

TEST_CASE("an instance that is a supervisor is owned as a whole") {
    const auto file = [](std::string_view server_keys) {
        return fmt::format(R"(
            supervisor.root = {{ children = ["jobs", "server"] }}
            supervisor.jobs = {{ strategy = "simple_one_for_one", children = ["job"], instances = 0 }}
            supervisor.job = {{ children = ["a", "b"], intensity = 1, restart = "temporary" }}
            worker.a = {{}}
            worker.b = {{}}
            worker.server = {{ {} }})",
                           server_keys);
    };
    JobServer linked{file(""), 2};
    CHECK(linked.crash("a@1") == "start a@1");
    CHECK(linked.crash("a@1") == "stop b@1, stop server, stop b@2, stop a@2, start server");

    JobServer trapper{file(trapping), 2};
    trapper.crash("a@1");
    CHECK(trapper.crash("a@1") == "stop b@1, EXIT job@1 to server");
    CHECK(trapper.command(request::Unlink{{"server", "job@2"}}) == "ok");
    CHECK(trapper.command(request::Stop{{"job@2"}}) == "stop b@2, stop a@2, ok");
}

TEST_CASE("unlink undoes the link for all later runs of the instance, and not the ownership") {
    JobServer sim{job_server("", "restart = 'permanent'", "instances = 0, backoff = false"), 2};
    sim.command(request::Unlink{{"server", "job@1"}});
    CHECK(sim.crash("job@1") == "start job@1");
    CHECK(sim.crash("job@1") == "start job@1");
    SUBCASE("it is still removed") { CHECK(sim.crash("server") == "stop job@2, stop job@1, start server"); }
    SUBCASE("link restores it") {
        sim.command(request::Link{{"job@1", "server"}});
        CHECK(sim.crash("job@1") == "stop server, stop job@2, start server");
    }
}

TEST_CASE("owned instances are no part of a pool's number") {
    const auto file = [](int instances) {
        return job_server("", "restart = 'permanent'", fmt::format("instances = {}", instances));
    };
    JobServer sim{file(1), 1};
    SUBCASE("scale") {
        CHECK(sim.command(request::Scale{"jobs", 2}) == "start job@3, ok");
        CHECK(sim.command(request::Scale{"jobs", 0}) == "stop job@1, stop job@3, ok");
    }
    SUBCASE("start") {
        sim.command(request::Stop{{"job@1"}});
        CHECK(sim.command(request::Start{{"jobs"}}) == "start job@1, ok");
    }
    SUBCASE("a reload") {
        CHECK(sim.reload(file(3)) == "start job@4, start job@3, ok");
        CHECK(sim.exit("server", 0) == "stop job@2, start server");
        CHECK(missing_instances(sim.state(), find(sim.state(), "jobs")) == 0);
    }
}

TEST_CASE("a roll restarts an owned instance in place, and never runs a second copy of it") {
    JobServer sim{job_server(trapping, "ready = 'notify'"), 1};
    CHECK(sim.command(request::SurgeRestart{{"jobs"}}) ==
          "stop job@1, EXIT job@1 to server, start job@1, ok");
    CHECK(sim.exit("server", 0) == "stop job@1, start server");
}

TEST_CASE("status, why and plan tell of an owner") {
    JobServer sim{job_server(), 0};
    sim.always("job@1", slow);
    sim.command(job_of("server"));
    CHECK(has_text(sim.node_json("job@1"), R"("owner":"server","links":["server"])"));
    CHECK(has_text(sim.node_json("server"), R"("links":["job@1"])"));
    CHECK(has_text(sim.why("job@1"), "It is linked to its owner server"));
    CHECK(has_text(sim.why("server"), "It owns job@1."));
    CHECK(has_text(*report::plan_json(sim.state(), sim.now(), request::PlanAction::stop, "server"),
                   "stop job@1, which is owned by server"));

    sim.exit("server", 0, 0s);
    CHECK(
        has_text(sim.why("server"), "It cannot start before job@1, which its last run owned, has stopped."));
    CHECK(has_text(sim.why("job@1"), "It is being removed with its owner server."));
    CHECK_FALSE(has_text(sim.node_json("job@1"), "stopped_by_hand"));
    CHECK(check_consistency(sim.state()));
}

TEST_CASE("the cost of an owner's instances grows with their number, and not with its square") {
    const auto cpu_time_for = [](int jobs) {
        const std::clock_t began = std::clock();
        JobServer sim{job_server(trapping), jobs};
        for (int number = 1; number <= jobs / 2; ++number) sim.crash(fmt::format("job@{}", number));
        sim.command(request::Restart{{"server"}});
        CHECK(sim.state().owners.by_instance.empty());
        return std::clock() - began;
    };
    CHECK(cpu_time_for(10'000) < 30 * cpu_time_for(1'000));
}
