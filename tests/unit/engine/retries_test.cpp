// The table form of `start_retries`: its steps, and a worker that stays down once they are used up.

#include <csignal>
#include <nlohmann/json.hpp>

#include "simulation.hpp"
#include "supd/report/status.hpp"

using namespace supd;
using namespace supd::test;

namespace {

const sim::Behaviour quits{.lifetime = 0s};
const request::Start start_a{.names = {"a"}};
const request::Stop stop_a{.names = {"a"}};
constexpr const char* four_tries = "start a, [1s] start a, [3s] start a, [6s] start a";

// The supervisor would give up at the first restart that it counted.
std::string retrying_worker(std::string_view keys = "min_uptime = '1s'",
                            std::string_view root_keys = "intensity = 0") {
    return fmt::format(
        "supervisor.root = {{ {} }}\n"
        "worker.a = {{ {}, start_retries = {{ count = 3, step = '1s', then = 'stay_down' }} }}\n",
        root_keys, keys);
}

nlohmann::json fields_of(const Simulation& sim, const std::string& name) {
    return nlohmann::json::parse(report::status_json(sim.state(), sim.run(name).node, sim.now(),
                                                     [](engine::NodeId) { return report::ProcessStatus{}; }));
}

}  // namespace

TEST_CASE("an early exit is retried in steps, whatever its status and the restart type are") {
    for (const char* restart : {"permanent", "transient", "temporary"}) {
        for (const uint8_t code : {uint8_t{0}, uint8_t{3}}) {
            Simulation sim{retrying_worker(fmt::format("min_uptime = '1s', restart = '{}'", restart))};
            sim.always("a", {.lifetime = 0s, .code = code});
            CHECK(sim.boot() == four_tries);
            CHECK(sim.status("a") == "failed");
            CHECK(sim.status("root") == "running");
            CHECK(sim.node("a").restarts == 0);
            CHECK(sim.said("trying a again in 3s (retry 3 of 3)"));
            CHECK(sim.said("a has failed to start 4 times in a row, and stays down until `supctl start a`"));
        }
    }
}

TEST_CASE("the wait for a retry counts from the exit") {
    Simulation sim{retrying_worker()};
    sim.always("a", {.lifetime = 500ms});
    CHECK(sim.boot() == "start a, [1.5s] start a, [4s] start a, [7.5s] start a");
}

TEST_CASE("a missing program is retried even with no min_uptime, and its node names the errno") {
    Simulation sim{retrying_worker("min_uptime = 0")};
    sim.always("a", missing);
    CHECK(sim.boot() == four_tries);
    const nlohmann::json failed = fields_of(sim, "a");
    CHECK(failed["spawn_error"] == "ENOENT");
    CHECK(failed["failed_starts"] == 4);
    CHECK(failed["normal"] == false);
    CHECK(!failed.contains("ended"));
    CHECK(!failed.contains("exit_code"));

    sim.always("a", {});
    sim.command(start_a);
    CHECK(!fields_of(sim, "a").contains("spawn_error"));
    CHECK(!fields_of(sim, "a").contains("failed_starts"));
}

TEST_CASE("with no min_uptime, an exit at once is no failed start, and the restart type decides") {
    Simulation once{retrying_worker("restart = 'temporary'")};
    once.always("a", quits);
    CHECK(once.boot() == "start a");
    CHECK(once.node("a").failed_starts == 0);

    Simulation again{
        retrying_worker("min_uptime = 0", "intensity = 'infinity', backoff = { min = '1s', max = '1s' }")};
    again.always("a", quits);
    CHECK(again.boot(3s) == "start a, start a, [1s] start a, [2s] start a, [3s] start a");
}

TEST_CASE("the count begins anew once the worker has been ready, and the retries are no restarts") {
    Simulation sim{retrying_worker("min_uptime = '1s'", "intensity = 1, period = '1h'")};
    sim.next("a", quits);
    sim.next("a", quits);
    CHECK(sim.boot() == "start a, [1s] start a, [3s] start a");
    sim.always("a", quits);
    CHECK(sim.crash("a") == four_tries);
    CHECK(sim.status("a") == "failed");
    CHECK(sim.status("root") == "running");
    CHECK(sim.node("a").restarts == 1);
}

TEST_CASE("start gives a worker that has used up its retries all of them again") {
    Simulation sim{retrying_worker()};
    sim.always("a", quits);
    sim.boot();
    CHECK(sim.command(start_a) == std::string{four_tries} + ", error");
    CHECK(sim.command(request::Start{.names = {"root"}}) == std::string{four_tries} + ", error");
    sim.always("a", {});
    CHECK(sim.command(start_a, 0s) == "start a");
    CHECK(sim.node("a").failed_starts == 0);
    CHECK(sim.wait() == "[1s] ok");
}

TEST_CASE("a stop ends the wait for a retry, and the next start has only the retries that are left") {
    Simulation sim{retrying_worker()};
    sim.always("a", quits);
    sim.boot(1500ms);
    CHECK(sim.status("a") == "restarting");
    CHECK(fields_of(sim, "a")["failed_starts"] == 2);
    CHECK(sim.command(stop_a) == "ok");
    CHECK(sim.status("a") == "stopped");
    CHECK(sim.status("root") == "running");
    CHECK(sim.command(start_a) == "start a, [3s] start a, error");
}

TEST_CASE("a stop within min_uptime is no failed start") {
    Simulation sim{retrying_worker()};
    sim.boot(500ms);
    CHECK(sim.command(stop_a) == "stop a, ok");
    CHECK(sim.node("a").failed_starts == 0);
}

TEST_CASE("a shutdown neither waits for a retry nor makes one") {
    Simulation sim{retrying_worker("min_uptime = '1s'", "parallel = 'start'") + "worker.b = {}"};
    sim.always("b", {.time_to_stop = 4s});
    SUBCASE("during the wait") {
        sim.always("a", quits);
        sim.boot(500ms);
        CHECK(sim.signal(SIGTERM) == "stop b, [4s] exit 0");
    }
    SUBCASE("during a try that then fails") {
        sim.always("a", {.lifetime = 800ms});
        sim.boot(500ms);
        CHECK(sim.signal(SIGTERM) == "stop b, [4s] exit 0");
    }
    SUBCASE("during a try that lasts") {
        sim.boot(500ms);
        CHECK(sim.signal(SIGTERM) == "stop b, [4s] stop a, exit 0");
    }
}

TEST_CASE("later siblings start once it stays down, and a group restart tries it again") {
    Simulation sim{retrying_worker("min_uptime = '1s'", "strategy = 'one_for_all'") + "worker.b = {}"};
    sim.always("a", quits);
    CHECK(sim.boot() == std::string{four_tries} + ", start b");
    CHECK(sim.crash("b") == std::string{four_tries} + ", start b");
}

TEST_CASE("a command that starts its supervisor succeeds, and says that it stays down") {
    Simulation sim{retrying_worker() + "supervisor.web.children = ['a']"};
    sim.boot();
    sim.always("a", missing);
    CHECK(sim.command(request::Restart{.names = {"web"}}) == fmt::format("stop a, {}, ok", four_tries));
    CHECK(sim.said("\na could not be run: no such program; a stays down until `supctl start a`\n"));
}

TEST_CASE("a reload gives a worker all its retries only if it changes its process") {
    Simulation sim{retrying_worker("command = 'old'")};
    sim.always("a", missing);
    sim.boot();
    CHECK(sim.reload(retrying_worker("command = 'old', shutdown = '1s'")) == "ok");
    CHECK(sim.node("a").failed_starts == 4);
    sim.command(start_a, 1500ms);
    sim.command(stop_a);
    sim.reload(retrying_worker("command = 'new'"));
    CHECK(sim.command(start_a) == std::string{four_tries} + ", error");
}

TEST_CASE("an instance that stays down is listed as failed, and one that spawn has made is removed") {
    Simulation sim{
        "supervisor.pool = { strategy = 'simple_one_for_one', children = ['w'], instances = 2 }\n"
        "worker.w = { start_retries = { then = 'stay_down' } }"};
    sim.next("w@1", missing);
    CHECK(sim.boot() == "start w@1, start w@2");
    CHECK(sim.said("w@1 has failed to start once"));
    CHECK(sim.status("w@1") == "failed");
    CHECK(sim.command(request::Start{.names = {"pool"}}) == "start w@1, ok");
    sim.next("w@3", missing);
    CHECK(sim.command(request::Spawn{.pool = "pool"}) == "start w@3, error");
    CHECK(!sim.has("w@3"));
    CHECK(!sim.said("w@3 stays down"));
}

TEST_CASE("step and stay_down each work without the other") {
    Simulation steps{"worker.a = { start_retries = { count = 2, step = '2s' } }"};
    steps.always("a", missing);
    CHECK(steps.boot().starts_with("start a, [2s] start a, [6s] start a, exit "));

    Simulation stays{"worker.a = { start_retries = { count = 2, then = 'stay_down' } }"};
    stays.always("a", missing);
    CHECK(stays.boot() == "start a, [100ms] start a, [300ms] start a");
}

TEST_CASE("endless retries with a step of 0 do not spin on a missing program") {
    Simulation sim{"worker.a = { start_retries = { count = 'infinity', step = 0 } }"};
    sim.always("a", missing);
    CHECK(sim.boot(250ms) == "start a, [100ms] start a, [200ms] start a");
}
