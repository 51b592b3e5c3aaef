#include "supd/report/plan.hpp"

#include <nlohmann/json.hpp>

#include "../engine/simulation.hpp"

using namespace supd;
using namespace supd::test;

namespace {

const char* const shop = R"(
    supervisor.root = { strategy = "rest_for_one", children = ["db", "web", "jobs"], intensity = 1 }
    supervisor.web = { strategy = "one_for_all", children = ["app", "proxy"], intensity = 2 }
    supervisor.jobs = { strategy = "simple_one_for_one", children = ["job"], instances = 2 }
    worker.db = { shutdown = "10s" }
    worker.app = { shutdown = "2s" }
    worker.proxy = { shutdown = "brutal_kill" }
    worker.job = { shutdown = "3s", links = ["proxy"] })";

nlohmann::json plan_of(const Simulation& sim, std::string_view action, std::string_view name = "") {
    const Result<std::string> plan =
        report::plan_json(sim.state(), sim.now(), parse_enum<request::PlanAction>(action).value(), name);
    REQUIRE(plan);
    return nlohmann::json::parse(*plan);
}

std::string steps_in(const nlohmann::json& plan) {
    std::vector<std::string> steps;
    for (const auto& step : plan["steps"])
        steps.push_back(step["action"].get<std::string>() + " " + step["name"].get<std::string>());
    return join(steps, ", ");
}

}  // namespace

TEST_CASE("what a plan says is what then happens") {
    for (const std::string name : {"db", "app", "proxy", "job@2"}) {
        Simulation sim{shop};
        sim.boot();
        const std::string crash = steps_in(plan_of(sim, "crash", name));
        CHECK(sim.crash(name) == crash);
        const std::string stop = steps_in(plan_of(sim, "stop", "web"));
        CHECK(sim.command(request::Stop{.names = {"web"}}) == stop + ", ok");
        const std::string shutdown = steps_in(plan_of(sim, "shutdown"));
        CHECK(sim.command(request::Shutdown{}) == shutdown + ", exit 0, ok");
    }
}

TEST_CASE("a plan counts the crashes to each escalation, from the budget that is left") {
    Simulation sim{shop};
    sim.boot();
    for (int left = 6; left > 0; --left) {
        const nlohmann::json escalation = plan_of(sim, "crash", "app")["escalation"];
        CHECK(escalation["outcome"] == "supd_exits");
        CHECK(escalation["crashes"] == left);
        CHECK(escalation["gives_up"][0] == nlohmann::json{{"name", "web"}, {"crashes", (left - 1) % 3 + 1}});
        sim.crash("app");
    }
    CHECK(has_ended(sim.state()));
}

TEST_CASE("a plan knows when an escalation never comes") {
    Simulation sim{
        "supervisor.root = { intensity = 'infinity' }\nworker.a = {}\nworker.once = { restart = 'temporary' "
        "}"};
    sim.boot();
    CHECK(plan_of(sim, "crash", "a")["escalation"]["outcome"] == "keeps_restarting");
    CHECK(plan_of(sim, "crash", "once")["escalation"]["outcome"] == "stays_down");
}

TEST_CASE("the longest stop of a plan is how long deaf workers then take") {
    Simulation sim{shop};
    for (const char* name : {"db", "app", "proxy", "job@1", "job@2"}) sim.always(name, ignores_stop);
    sim.boot();
    CHECK(plan_of(sim, "shutdown")["longest_stop"] == 15);
    CHECK(sim.command(request::Shutdown{}).ends_with("[15s] kill db, exit 0, ok"));

    Simulation endless{"worker.a = { shutdown = 'infinity' }"};
    endless.boot();
    CHECK(plan_of(endless, "shutdown")["longest_stop"].is_null());
    CHECK(plan_of(endless, "shutdown")["text"].back() ==
          R"(Stopping has no time limit, as a has shutdown = "infinity".)");
}

TEST_CASE("a plan names the workers that a timeout may kill before they are asked to stop") {
    Simulation sim{"daemon.shutdown_timeout = '9s'\nworker.db = {}\nworker.app = {}\nworker.proxy = {}"};
    sim.boot();
    const nlohmann::json plan = plan_of(sim, "shutdown");
    CHECK(plan["killed_unasked"] == nlohmann::json::array({"db"}));
    CHECK(plan["text"].dump().find("can use up shutdown_timeout; raise it") != std::string::npos);

    Simulation sound{shop};
    sound.boot();
    CHECK(plan_of(sound, "shutdown")["killed_unasked"].empty());
}

TEST_CASE("a plan leaves out what the tree was doing anyway") {
    Simulation sim{abc("")};
    sim.boot();
    sim.crash("a");
    sim.crash("a", 0s);
    CHECK(steps_in(plan_of(sim, "stop", "b")) == "stop b");
}

TEST_CASE("a plan of a tree that never comes to rest has an end") {
    Simulation sim{
        "supervisor.root = { intensity = 'infinity' }\nworker.a = {}\nworker.tick = { ready = 'exit', "
        "restart = 'permanent' }"};
    sim.boot(1s);
    CHECK(steps_in(plan_of(sim, "stop", "a")) == "stop a");
}

TEST_CASE("a plan for what cannot happen says why") {
    Simulation sim{shop};
    sim.boot();
    sim.command(request::Stop{.names = {"web"}});
    const auto refusal = [&](std::string_view action, std::string_view name) {
        const Result<std::string> plan =
            report::plan_json(sim.state(), sim.now(), parse_enum<request::PlanAction>(action).value(), name);
        return plan ? "" : plan.error().message;
    };
    CHECK(refusal("crash", "app") == "app is stopped, so it cannot crash");
    CHECK(refusal("crash", "web").starts_with("web is a supervisor"));
    CHECK(refusal("restart", "app").ends_with("start web first"));
    CHECK(refusal("stop", "wbe").ends_with(R"(did you mean "web"?)"));
}

TEST_CASE("a plan of a shutdown stops COMMAND first, and counts its timeout") {
    Simulation sim{"worker.a = { shutdown = '2s' }"};
    sim.always("a", ignores_stop);
    sim.boot_with_command(ignores_stop);
    const nlohmann::json plan = plan_of(sim, "shutdown");
    CHECK(plan["text"] == nlohmann::json{"If supd shuts down now:", "  stop COMMAND", "  stop a",
                                         "  supd exits", "Stopping takes 12s at most."});
    CHECK(sim.command(request::Shutdown{}) ==
          "stop COMMAND, [10s] kill COMMAND, stop a, [12s] kill a, exit 137, ok");
}

TEST_CASE("a plan takes over a COMMAND whose processes are being swept") {
    Simulation sim{"worker.a = { shutdown = '2s' }"};
    sim.boot_with_command({.family_time_to_stop = forever});
    sim.exit_command(0, 1s);
    CHECK(plan_of(sim, "shutdown")["longest_stop"] == 4 + 2);
}

TEST_CASE("a plan leaves out a sibling that has sent STOPPING=1, or that waits for a shortage to pass") {
    Simulation sim{abc("")};
    sim.always("a", ignores_stop);
    sim.boot();
    sim.always("c", shortage);
    sim.crash("c", 0s);
    CHECK(steps_in(plan_of(sim, "stop", "b")) == "stop b");
    sim.announce_stop("a", 1s);
    CHECK(steps_in(plan_of(sim, "stop", "b")) == "stop b");
}
