#include "simulation.hpp"
#include "supd/report/plan.hpp"
#include "supd/report/status.hpp"

using namespace supd;
using namespace supd::test;

namespace {

const sim::Behaviour quick_success{.lifetime = 1s, .code = 0};
const sim::Behaviour quick_failure{.lifetime = 1s, .code = 3};

bool is_healthy(const Simulation& sim, const std::string& name) {
    const std::vector<engine::NodeId> tops{find(sim.state(), name)};
    return report::health_json(sim.state(), tops).starts_with(R"({"healthy":true)");
}

std::string job_between_two(std::string_view root_keys, std::string_view job_keys) {
    return fmt::format("supervisor.root = {{ {} }}\nworker.a = {{}}\nworker.job = {{ {} }}\nworker.c = {{}}",
                       root_keys, job_keys);
}

const std::string every_minute = "schedule = { every = '1m' }";

}  // namespace

TEST_CASE("a scheduled worker runs at its times, and not with its supervisor") {
    Simulation sim{job_between_two("", every_minute)};
    sim.always("job", quick_success);
    CHECK(sim.boot(30s) == "start a, start c");
    CHECK(sim.status("job") == "stopped");
    CHECK(sim.wait(2min) == "[30s] start job, [1m30s] start job");
    CHECK(sim.status("job") == "done");
    CHECK(sim.command(request::Start{{"root"}}) == "ok");
    CHECK(sim.command(request::Restart{{"root"}}) == "stop c, stop a, start a, start c, ok");
    CHECK(sim.wait(1min) == "[30s] start job");
}

TEST_CASE("a time that comes during a run is skipped") {
    Simulation sim{job_between_two("", every_minute)};
    sim.always("job", {.lifetime = 90s, .code = 0});
    CHECK(sim.boot(5min) == "start a, start c, [1m] start job, [3m] start job, [5m] start job");
    CHECK(sim.said("a scheduled run of job is skipped, as its last run is not over"));
}

TEST_CASE("a time that comes while its supervisor is starting is skipped") {
    Simulation sim{"worker.a = { ready = 'notify' }\nworker.job = { " + every_minute + " }"};
    sim.boot(50s);
    sim.next("a", {.time_to_ready = 20s});
    CHECK(sim.command(request::Restart{{"root"}}, 80s) == "stop a, start a, [20s] ok, [1m20s] start job");
    CHECK(sim.said("skipped, as its supervisor root is not running"));
}

TEST_CASE("a failed run restarts nothing, and fails only a health that names it") {
    for (const std::string keys : {"", ", ready = 'exit'", ", links = ['a']"}) {
        for (const sim::Behaviour& failure :
             {sim::Behaviour{.time_to_ready = forever, .lifetime = 1s}, missing}) {
            Simulation sim{job_between_two("strategy = 'one_for_all', intensity = 0", every_minute + keys)};
            sim.always("job", failure);
            CHECK(sim.boot(150s) == "start a, start c, [1m] start job, [2m] start job");
            CHECK(sim.status("job") == "failed");
            CHECK(sim.said("the run of job has failed"));
            CHECK(is_healthy(sim, "root"));
            CHECK(!is_healthy(sim, "job"));
            CHECK(sim.command(request::Start{{"root"}}) == "ok");
            CHECK(!sim.said("temporary"));
        }
    }
}

TEST_CASE("a run holds up no restart of its group, and is not repeated") {
    Simulation sim{job_between_two("strategy = 'one_for_all'", every_minute + ", ready = 'exit'")};
    sim.always("job", never_ready);
    sim.boot(70s);
    CHECK(is_healthy(sim, "root"));
    CHECK(sim.crash("a", 1s) == "stop c, stop job, start a, start c");
}

TEST_CASE("start_retries gives a scheduled run more tries") {
    Simulation sim{job_between_two("", every_minute + ", ready = 'exit', start_retries = 1")};
    sim.always("job", {.time_to_ready = forever, .lifetime = 1s});
    CHECK(sim.boot(110s) == "start a, start c, [1m] start job, [1m1s] start job");
    CHECK(sim.status("job") == "failed");
}

TEST_CASE("stop suspends a schedule, and start runs the worker and resumes it") {
    Simulation sim{job_between_two("", every_minute)};
    sim.always("job", quick_failure);
    sim.boot(70s);
    CHECK(sim.command(request::Stop{{"job"}}) == "ok");
    CHECK(sim.state().jobs.next_deadline() == never);
    CHECK(sim.wait(1h).empty());
    CHECK(sim.command(request::Start{{"job"}}, 90s) == "start job, ok, [1m] start job");
    sim.command(request::Stop{{"job"}});
    CHECK(sim.command(request::Start{{"root"}}, 90s) == "ok, [1m] start job");
}

TEST_CASE("a reload keeps the next time of a schedule that has not changed, and lets a run finish") {
    Simulation sim{job_between_two("", every_minute)};
    sim.always("job", {.lifetime = 30s, .code = 0});
    sim.boot(70s);
    CHECK(sim.reload(job_between_two("", every_minute + ", env.A = 1"), 1min) == "ok, [50s] start job");
    CHECK(sim.reload(job_between_two("", "schedule = { every = '5m' }"), 5min) == "ok, [5m] start job");
}

TEST_CASE("a reload stops a scheduled run that was started without the pid_file that it now has") {
    Simulation sim{job_between_two("", every_minute)};
    sim.always("job", {.lifetime = 30s, .code = 0});
    sim.boot(70s);
    CHECK(sim.reload(job_between_two("", every_minute + ", pid_file = 'job.pid'"), 1s) == "stop job, ok");
}

TEST_CASE("a reload turns a service into a scheduled worker, and back") {
    Simulation sim{job_between_two("", "")};
    sim.boot();
    sim.next("job", quick_success);
    CHECK(sim.reload(job_between_two("", every_minute), 90s) == "stop job, ok, [1m] start job");
    CHECK(sim.reload(job_between_two("", ""), 1h) == "start job, ok");
    CHECK(sim.state().jobs.by_node.empty());
}

TEST_CASE("jitter puts each run off by another time, within its bound") {
    Simulation sim{"worker.job = { schedule = { every = '1m', jitter = '10s' } }"};
    sim.always("job", quick_success);
    sim.boot(30s);
    std::set<Duration> delays;
    for (int minute = 1; minute <= 50; ++minute) {
        sim.wait(1min);
        delays.insert(sim.node("job").since - 1s - Time{minute * 1min});
    }
    CHECK(delays.size() == 50);
    CHECK((*delays.begin() >= 0s && *delays.begin() < 2s));
    CHECK((*delays.rbegin() > 8s && *delays.rbegin() < 10s));
}

TEST_CASE("a run past its max_runtime is stopped, which is a crash even if it exits 0") {
    Simulation sim{job_between_two("strategy = 'rest_for_one'", "max_runtime = '1m', restart = 'transient'")};
    CHECK(sim.boot(90s) == "start a, start job, start c, [1m] stop job, stop c, start job, start c");
    CHECK(sim.said("ran past its max_runtime (1m)"));
    CHECK(sim.reload(job_between_two("", "max_runtime = '40s'"), 20s) == "ok, [10s] stop job, start job");
}

TEST_CASE("max_runtime also bounds a start") {
    Simulation sim{"worker.step = { ready = 'exit', max_runtime = '10s' }"};
    sim.always("step", {.time_to_ready = forever, .time_to_stop = forever});
    CHECK(sim.boot(1min) == "start step, [10s] stop step, [15s] kill step, exit 1");
}

TEST_CASE("a plan comes to rest in a tree with jobs") {
    Simulation sim{job_between_two("", every_minute + ", max_runtime = '30s'")};
    sim.boot(70s);
    const Result<std::string> plan =
        report::plan_json(sim.state(), sim.now(), request::PlanAction::crash, "job");
    REQUIRE(plan);
    CHECK(plan->starts_with(R"({"steps":[],)"));
    CHECK(plan->find("until its next scheduled time") != std::string::npos);
}

TEST_CASE("a worker with recycle starts again alone, at no cost, and at least 100 ms after its last start") {
    for (const std::string keys : {"", ", restart = 'temporary'", ", restart = 'transient'"}) {
        Simulation sim{job_between_two("strategy = 'one_for_all', intensity = 0", "recycle = true" + keys)};
        sim.boot(1s);
        for (int run = 0; run < 4; ++run) sim.next("job", {.lifetime = 30ms, .code = 0});
        CHECK(sim.exit("job", 0, 250ms) == "start job, [100ms] start job, [200ms] start job");
        CHECK(is_healthy(sim, "root"));
        CHECK(sim.wait() == "[50ms] start job, [150ms] start job");
        CHECK(sim.node("job").restarts == 0);
        CHECK(!sim.said("crash loop"));
    }
}

TEST_CASE("recycle holds with autostart = false, and leaves a crash a crash") {
    Simulation sim{job_between_two("strategy = 'one_for_all'", "recycle = true, autostart = false")};
    CHECK(sim.boot() == "start a, start c");
    sim.command(request::Start{{"job"}}, 1s);
    CHECK(sim.exit("job", 0) == "start job");
    CHECK(sim.crash("job") == "stop c, stop a, start a, start job, start c");
    CHECK(sim.command(request::Stop{{"job"}}) == "stop job, ok");
}

TEST_CASE("keep_trying reports a failed start, and then tries again outside the restart limit") {
    const std::string rules = "strategy = 'rest_for_one', intensity = 0";
    Simulation sim{job_between_two(rules, "keep_trying = true")};
    sim.boot();
    for (int run = 0; run < 3; ++run) sim.next("job", missing);
    SUBCASE("after a command") {
        CHECK(sim.command(request::Restart{{"job", "c"}}) ==
              "stop c, stop job, start job, start c, error, [100ms] start job, [300ms] start job, [700ms] "
              "start job");
    }
    SUBCASE("after a reload") {
        CHECK(sim.reload(job_between_two(rules, "keep_trying = true, env.A = 1")) ==
              "stop job, start job, error, [100ms] start job, [300ms] start job, [700ms] start job");
    }
    CHECK(sim.said("supd keeps trying until `supctl stop job`"));
    CHECK(sim.said("job is in a crash loop"));
    CHECK(sim.status("job") == "running");
}

TEST_CASE("keep_trying ends with a stop, and does not spin without a backoff") {
    Simulation sim{job_between_two("backoff = false", "keep_trying = true, autostart = false")};
    sim.boot();
    sim.always("job", missing);
    CHECK(sim.command(request::Start{{"job"}}, 250ms) ==
          "start job, error, [100ms] start job, [200ms] start job");
    CHECK(sim.command(request::Stop{{"job"}}) == "ok");
}

TEST_CASE("keep_trying carries over to a pool that a command has failed to start, but not to the boot") {
    const std::string file =
        "supervisor.pool = { strategy = 'simple_one_for_one', children = ['w'], instances = 1 }\n"
        "worker.w = { keep_trying = true }";
    Simulation sim{file};
    sim.boot();
    sim.next("w@1", missing);
    CHECK(sim.command(request::Restart{{"pool"}}) == "stop w@1, start w@1, error, [100ms] start w@1");

    Simulation booting{file};
    booting.next("w@1", missing);
    CHECK(booting.boot() == "start w@1, exit 1");
}
