#include "supd/report/plan.hpp"

#include <algorithm>
#include <csignal>
#include <optional>
#include <set>

#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"
#include "supd/report/event.hpp"
#include "supd/sim/world.hpp"

namespace supd::report {
namespace {

using request::PlanAction;
namespace note = engine::note;

// A tree can be one that never settles, and the daemon must not wait for its copy.
constexpr size_t most_crashes_in_a_plan = 1000;
size_t most_plan_steps(const engine::State& state) { return 20'000 + 12 * state.by_name.size(); }

struct Scenario {
    const engine::State& state;
    Time now;
    PlanAction action;
    std::string name;
};

// The timeout after STOPPING=1 would get a new cause, and so be taken for a consequence of the plan.
engine::State without_announced_timeouts(engine::State state) {
    for (const auto& [id, since] : state.stop_announcements)
        state.deadlines.erase({std::exchange(state.nodes[id].deadline, never), id});
    return state;
}

// A copy of the tree, with workers that all behave alike.
class DryRun {
public:
    using Observer = std::function<void(const engine::Action&)>;

    DryRun(const Scenario& scenario, const sim::Behaviour& behaviour)
        : scenario_(scenario),
          steps_left_(most_plan_steps(scenario.state)),
          world_(
              without_announced_timeouts(scenario.state), scenario.now,
              [behaviour](const engine::Node&) { return behaviour; },
              [this](const engine::Event&, const std::vector<engine::Action>& actions) {
                  for (const engine::Action& action : actions) observer_(action);
              }) {}

    // Does the planned thing once more, and lets all that follows happen. False if that never ends.
    bool run(Observer observer) {
        observer_ = std::move(observer);
        if (scenario_.action == PlanAction::crash) {
            world_.end_process(run_of(state(), find(state(), scenario_.name)), 0, SIGKILL);
        } else {
            world_.send(command());
        }
        for (; steps_left_ > 0; --steps_left_) {
            if (!world_.step()) return true;
        }
        return false;
    }

    // Whether this follows from the plan, and not from what the tree was doing anyway.
    bool is_consequence(engine::Cause cause) const { return cause > scenario_.state.last_cause; }

    bool is_consequence(const engine::RunHook& hook) const {
        if (hook.kind == engine::HookKind::before_start)
            return is_consequence(state().nodes[hook.subject.run.node].cause);
        // A shutdown waits for every after_exit. The hook has its own cause, as its worker may have left the
        // tree.
        return scenario_.action == PlanAction::shutdown ||
               is_consequence(state().hooks.after_exits.at(hook.subject.name).cause);
    }

    const engine::State& state() const { return world_.state(); }
    Duration elapsed() const { return world_.now() - scenario_.now; }

private:
    engine::Command command() const {
        const engine::RequestId id = scenario_.state.last_request + 1;
        if (scenario_.action == PlanAction::shutdown) return {id, request::Shutdown{}};
        if (scenario_.action == PlanAction::stop) return {id, request::Stop{{scenario_.name}}};
        return {id, request::Restart{{scenario_.name}}};
    }

    const Scenario& scenario_;
    size_t steps_left_;
    Observer observer_;
    sim::World world_;
};

struct Step {
    std::string_view action;
    std::string name;
};

struct Forecast {
    std::vector<Step> steps;
    std::vector<std::string> text;
};

std::optional<std::string> decision_in(const engine::Action& action, const DryRun& dry_run) {
    if (const auto* delivery = std::get_if<engine::Deliver>(&action)) {
        const engine::ExitMessage& message = delivery->message;
        return fmt::format("{} gets {} from {}", delivery->to.name, message.from_link ? "EXIT" : "DOWN",
                           message.name);
    }
    if (std::holds_alternative<engine::Finished>(action)) return "supd exits";
    if (const auto* hook = std::get_if<engine::RunHook>(&action)) {
        if (!dry_run.is_consequence(*hook)) return std::nullopt;
        return fmt::format("run the {} of {}", name_of(hook->kind), hook->subject.name);
    }
    const auto* n = std::get_if<engine::Note>(&action);
    if (n == nullptr || !dry_run.is_consequence(n->cause)) return std::nullopt;
    if (n->as<note::GivingUp>() != nullptr) return n->name + " gives up";
    if (const auto* foreground = n->as<note::StoppingForeground>()) return "stop " + foreground->program;
    const bool decides = n->as<note::Restarting>() || n->as<note::LeftDown>() ||
                         n->as<note::AutoShutdown>() || n->as<note::Unwinding>();
    return decides ? std::optional{event_of(*n).message} : std::nullopt;
}

std::string tie_behind(const engine::ExitInfo& exit) {
    if (exit.reason == engine::ExitReason::link) return ", which is linked to " + exit.detail;
    return exit.reason == engine::ExitReason::with_owner ? ", which is owned by " + exit.detail : "";
}

Result<Forecast> forecast_steps(const Scenario& scenario) {
    DryRun dry_run{scenario, {}};
    Forecast forecast;
    std::string refusal;
    const auto record = [&](std::string_view verb, engine::Run run) {
        const engine::Node& node = dry_run.state().nodes[run.node];
        if (!dry_run.is_consequence(node.cause)) return;
        forecast.steps.push_back({verb, node.name});
        forecast.text.push_back(
            fmt::format("  {} {}{}", verb, node.name, verb != "start" ? tie_behind(node.exit) : ""));
    };
    const bool settles = dry_run.run([&](const engine::Action& action) {
        if (const auto* spawn = std::get_if<engine::Spawn>(&action)) record("start", spawn->subject.run);
        if (const auto* stop = std::get_if<engine::Stop>(&action)) record("stop", stop->subject.run);
        if (const auto* stop = std::get_if<engine::RunStopCommand>(&action))
            record("stop", stop->subject.run);
        if (const auto* stop = std::get_if<engine::StopHook>(&action)) record("stop", stop->run);
        if (const auto* kill = std::get_if<engine::Kill>(&action)) record("kill", kill->run);
        if (const auto decision = decision_in(action, dry_run)) forecast.text.push_back("  " + *decision);
        const auto* reply = std::get_if<engine::Reply>(&action);
        if (reply != nullptr && reply->request > scenario.state.last_request) refusal = reply->message;
    });
    const bool can_be_refused = scenario.action != PlanAction::shutdown;
    if (can_be_refused && !refusal.empty() && forecast.steps.empty()) return Error{refusal};
    if (!settles) forecast.text.emplace_back("  and so on: this tree does not come to rest");
    if (forecast.text.empty()) forecast.text.emplace_back("  nothing stops or starts");
    return forecast;
}

// Until the last of the stops is over, if every worker ignores its stop signal.
Duration forecast_longest_stop(const Scenario& scenario, std::vector<std::string>& text,
                               std::vector<std::string>& killed_unasked) {
    DryRun dry_run{scenario, {.time_to_stop = forever, .after_exit_time = forever}};
    Duration longest{};
    std::set<std::string> asked;
    for (const engine::Node& node : scenario.state.nodes) {
        if (is_stopping(node)) asked.insert(node.name);
    }
    std::string timed_out;  // the supervisor whose children are being killed
    std::set<std::string> limits;
    dry_run.run([&](const engine::Action& action) {
        const auto* n = std::get_if<engine::Note>(&action);
        if (n == nullptr) return;
        if (n->as<note::Ended>() && dry_run.is_consequence(n->cause)) longest = dry_run.elapsed();
        if (n->as<note::AfterExitEnded>() && scenario.action == PlanAction::shutdown)
            longest = dry_run.elapsed();
        if (n->as<note::Stopping>() || n->as<note::StoppingBeforeStart>()) asked.insert(n->name);
        const auto* killing = n->as<note::Killing>();
        if (killing == nullptr) return;
        if (killing->reason != note::KillReason::supervisor_killed) {
            timed_out = killing->reason == note::KillReason::timeout ? n->name : "";
        } else if (!timed_out.empty() && n->spec->worker && !n->spec->shutdown.brutal_kill &&
                   !asked.contains(n->name) && dry_run.is_consequence(n->cause)) {
            killed_unasked.push_back(n->name);
            limits.insert(timed_out == "root" ? "shutdown_timeout" : "the shutdown of " + timed_out);
        }
    });
    if (!killed_unasked.empty()) {
        text.push_back(
            fmt::format("{} may get KILL without being asked to stop, as the workers that stop earlier can "
                        "use up {}; raise it, shorten their shutdown, or stop them together with parallel.",
                        list_in_words(killed_unasked), list_in_words({limits.begin(), limits.end()})));
    }
    for (const engine::Node& node : dry_run.state().nodes) {
        const bool is_in_the_way =
            dry_run.is_consequence(node.cause) || scenario.action == PlanAction::shutdown;
        if (!is_stopping(node) || !node.spec->worker || node.deadline != never || !is_in_the_way) continue;
        text.push_back(fmt::format(R"(Stopping has no time limit, as {}{} has shutdown = "infinity".)",
                                   node.spec->is_supervisor_process() ? "the supervisor process " : "",
                                   node.name));
        return forever;
    }
    if (longest > Duration::zero())
        text.push_back(fmt::format("Stopping takes {} at most.", format_duration(longest)));
    return longest;
}

// Crashes the worker again each time that it is back. Writes the JSON, and adds its words to `text`.
void forecast_escalation(const Scenario& scenario, JsonWriter& json, std::vector<std::string>& text) {
    DryRun dry_run{scenario, {}};
    const engine::State& state = dry_run.state();
    const auto is_back = [&] {
        const engine::NodeId id = find(state, scenario.name);
        return id != engine::no_node && is_up(state.nodes[id]);
    };
    std::vector<std::string> seen;
    json.begin_object().key("gives_up").begin_array();
    size_t crashes = 0;
    bool settles = true;
    text.push_back(fmt::format("If {} crashes again each time that it is back:", scenario.name));
    while (settles && is_back() && crashes < most_crashes_in_a_plan) {
        ++crashes;
        settles = dry_run.run([&](const engine::Action& action) {
            const auto* n = std::get_if<engine::Note>(&action);
            if (n == nullptr || !n->as<note::GivingUp>() || std::ranges::count(seen, n->name) > 0) return;
            seen.push_back(n->name);
            json.begin_object().field("name", n->name).field("crashes", crashes).end_object();
            text.push_back(fmt::format("  {} gives up at crash {}", n->name, crashes));
        });
    }
    std::string_view outcome = "keeps_restarting";
    if (has_ended(state)) {
        outcome = "supd_exits";
        text.push_back(fmt::format("  supd exits at crash {}", crashes));
    } else if (settles && !is_back()) {
        outcome = "stays_down";
        text.push_back(fmt::format("  {} stays down after crash {}", scenario.name, crashes));
    } else {
        text.push_back(fmt::format("  {} is still being restarted at crash {}, where this plan stops looking",
                                   scenario.name, crashes));
    }
    json.end_array().field("outcome", outcome).field("crashes", crashes).end_object();
}

Result<> check_scenario(const Scenario& scenario) {
    if (scenario.action == PlanAction::shutdown) return {};
    if (scenario.name.empty())
        return failure("a plan for a {} needs the name of a child", name_of(scenario.action));
    const Result<engine::NodeId> id = look_up(scenario.state, scenario.name);
    if (!id) return id.error();
    if (scenario.action != PlanAction::crash) return {};
    const engine::Node& node = scenario.state.nodes[*id];
    if (!node.spec->worker) {
        return failure("{} is a supervisor, which ends only when its children do; name a worker below it",
                       node.name);
    }
    if (!is_up(node)) return failure("{} {}, so it cannot crash", node.name, status_in_words(node));
    return {};
}

std::string heading_of(const Scenario& scenario) {
    if (scenario.action == PlanAction::shutdown) return "If supd shuts down now:";
    if (scenario.action == PlanAction::crash) return fmt::format("If {} crashes now:", scenario.name);
    return fmt::format("If {} is {} now:", scenario.name,
                       scenario.action == PlanAction::stop ? "stopped" : "restarted");
}

}  // namespace

Result<std::string> plan_json(const engine::State& state, Time now, request::PlanAction action,
                              std::string_view name) {
    const Scenario scenario{state, now, action, std::string{name}};
    if (const Result<> sound = check_scenario(scenario); !sound) return sound.error();
    Result<Forecast> forecast = forecast_steps(scenario);
    if (!forecast) return forecast.error();
    std::vector<std::string>& text = forecast->text;
    text.insert(text.begin(), heading_of(scenario));

    std::vector<std::string> killed_unasked;
    const Duration longest = forecast_longest_stop(scenario, text, killed_unasked);
    JsonWriter json;
    json.begin_object().key("steps").begin_array();
    for (const Step& step : forecast->steps)
        json.begin_object().field("action", step.action).field("name", step.name).end_object();
    json.end_array().field("longest_stop",
                           longest != forever ? std::optional{seconds(longest)} : std::nullopt);
    json.field("killed_unasked", killed_unasked).key("escalation");
    if (action == PlanAction::crash) {
        forecast_escalation(scenario, json, text);
    } else {
        json.value(nullptr);
    }
    return json.field("text", text).end_object().take();
}

}  // namespace supd::report
