#pragma once

#include <doctest/doctest.h>

#include <deque>
#include <map>
#include <string>

#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/engine/query.hpp"
#include "supd/report/event.hpp"
#include "supd/report/progress.hpp"
#include "supd/sim/world.hpp"

namespace supd::test {

// Every worker has a command unless it says otherwise, so a test's file shows only what matters to it.
inline spec::Tree tree_of(std::string text) {
    for (size_t at = 0; (at = text.find("worker.", at)) != std::string::npos; ++at) {
        const size_t open = text.find('{', at);
        const std::string_view keys = split(std::string_view{text}.substr(open + 1), '\n').front();
        if (keys.find("command =") != std::string_view::npos) continue;
        text.insert(open + 1, trim(keys) == "}" ? "command = 'true'" : "command = 'true',");
    }
    const config::Loaded loaded = config::parse(text);
    INFO(loaded.report);
    REQUIRE(loaded.tree);
    return loaded.tree.value_or(spec::Tree{});
}

// A tree in virtual time. Each call gives a trace of what came of it, such as "stop app, [2s] kill app",
// where a time counts from the call, and holds until the next one.
class Simulation {
public:
    explicit Simulation(const std::string& file) : Simulation(tree_of(file).root) {}
    explicit Simulation(const spec::ChildPtr& root)
        : world_(
              engine::Engine{root}.state(), Time{},
              [this](const engine::Node& node) { return behaviour_of(node.name); },
              [this](const engine::Event&, const std::vector<engine::Action>& actions) {
                  for (const engine::Action& action : actions) record(action);
              }) {}

    // How the next run of a worker behaves, and how all of its runs do otherwise.
    void next(const std::string& name, const sim::Behaviour& behaviour) { next_[name].push_back(behaviour); }
    void always(const std::string& name, const sim::Behaviour& behaviour) { usual_[name] = behaviour; }

    // Each call lets time pass until all is at rest, or for `time`.
    std::string boot(Duration time = forever) { return send(engine::Boot{}, time); }
    std::string crash(const std::string& name, Duration time = forever) { return exit(name, 3, time); }
    std::string exit(const std::string& name, uint8_t code, Duration time = forever) {
        begin();
        world_.end_process(run(name), code, 0);
        return pass(time);
    }
    std::string announce_stop(const std::string& name, Duration time = forever) {
        begin();
        world_.announce_stop(run(name));
        return pass(time);
    }

    std::string hand_over(const std::string& name, uint8_t code, Duration wait, bool by_message = false,
                          Duration time = forever) {
        begin();
        world_.hand_over(run(name), code, wait, by_message);
        return pass(time);
    }

    // As `supd FILE -- COMMAND`.
    std::string boot_with_command(const sim::Behaviour& behaviour = {}, Duration time = forever) {
        always("root", behaviour);
        return send(engine::Boot{"COMMAND"}, time);
    }
    std::string exit_command(int status, Duration time = forever) {
        begin();
        world_.end_foreground(status);
        return pass(time);
    }
    std::string signal(int number, Duration time = forever) { return send(engine::Signalled{number}, time); }

    std::string command(engine::CommandBody body, Duration time = forever) {
        return send(engine::Command{++requests_, std::move(body)}, time);
    }
    std::string reload(const std::string& file, Duration time = forever) {
        return command(engine::ReloadTree{tree_of(file).root}, time);
    }
    std::string send(const engine::Event& event, Duration time = forever) {
        begin();
        world_.send(event);
        return pass(time);
    }
    std::string wait(Duration time = forever) {
        begin();
        return pass(time);
    }

    const engine::State& state() const { return world_.state(); }
    Time now() const { return world_.now(); }
    engine::Run run(const std::string& name) const { return run_of(state(), id(name)); }
    const engine::Node& node(const std::string& name) const { return state().nodes[id(name)]; }
    bool has(const std::string& name) const { return find(state(), name) != engine::no_node; }
    std::string status(const std::string& name) const { return std::string{name_of(status_of(node(name)))}; }

    // Whether a note or a reply has had these words.
    bool said(std::string_view words) const { return own_lines_.find(words) != std::string::npos; }

    std::vector<std::string> set_aside;
    std::vector<std::string> forgotten;

private:
    engine::NodeId id(const std::string& name) const {
        REQUIRE_MESSAGE(has(name), name);
        return find(state(), name);
    }

    sim::Behaviour behaviour_of(const std::string& name) {
        std::deque<sim::Behaviour>& queued = next_[name];
        if (queued.empty()) return usual_[name];
        const sim::Behaviour behaviour = queued.front();
        queued.pop_front();
        return behaviour;
    }

    void begin() {
        trace_.clear();
        began_ = shown_ = now();
    }

    std::string pass(Duration time) {
        if (time == forever) {
            REQUIRE(world_.settle(100'000));
        } else {
            world_.run_for(time);
        }
        return join(trace_, ", ");
    }

    void add(const std::string& words) {
        const bool is_later = std::exchange(shown_, now()) != now();
        trace_.push_back(is_later ? fmt::format("[{}] {}", format_duration(now() - began_), words) : words);
    }

    void record(const engine::Action& action) {
        using namespace engine;
        const auto name = [&](Run run) { return state().nodes[run.node].name; };
        if (const auto* spawn = std::get_if<Spawn>(&action)) add("start " + name(spawn->subject.run));
        if (const auto* stop = std::get_if<Stop>(&action)) add("stop " + stop->subject.name);
        if (const auto* stop = std::get_if<RunStopCommand>(&action))
            add("run the stop command of " + stop->subject.name);
        if (const auto* kill = std::get_if<KillStopCommand>(&action))
            add("kill the stop command of " + name(kill->run));
        if (const auto* hook = std::get_if<RunHook>(&action))
            add(fmt::format("{} of {}", name_of(hook->kind), hook->subject.name));
        if (const auto* stop = std::get_if<StopHook>(&action)) add("stop the hook of " + name(stop->run));
        if (const auto* kill = std::get_if<KillHook>(&action)) add("kill the hook of " + name(kill->run));
        if (std::holds_alternative<StartForeground>(action)) add("start COMMAND");
        if (std::holds_alternative<StopForeground>(action)) add("stop COMMAND");
        if (const auto* each = std::get_if<SignalForeground>(&action))
            add(signal_name(each->signal) + " to COMMAND");
        if (const auto* each = std::get_if<SendSignal>(&action))
            add(signal_name(each->signal) + " to " + name(each->run));
        if (std::holds_alternative<SweepForeground>(action)) add("sweep COMMAND");
        if (const auto* read = std::get_if<ReadTreeFile>(&action))
            add(read->restarts ? "read the file to restart" : "read the file");
        if (std::holds_alternative<ReopenLogs>(action)) add("reopen the logs");
        if (const auto* each = std::get_if<StopChecks>(&action)) add("stop checking " + name(each->run));
        if (std::holds_alternative<KillForeground>(action)) add("kill COMMAND");
        if (const auto* sweep = std::get_if<Sweep>(&action)) add("sweep " + name(sweep->run));
        if (const auto* kill = std::get_if<Kill>(&action)) add("kill " + name(kill->run));
        if (const auto* message = std::get_if<Deliver>(&action)) {
            add(fmt::format("{} {} to {}", message->message.from_link ? "EXIT" : "DOWN",
                            message->message.name, message->to.name));
        }
        if (const auto* end = std::get_if<FollowedEnded>(&action))
            add(fmt::format("end of request {}", end->request));
        if (const auto* down = std::get_if<Finished>(&action)) add(fmt::format("exit {}", down->status));
        if (const auto* reply = std::get_if<Reply>(&action)) {
            add(reply->outcome == Reply::Outcome::done ? "ok" : "error");
            own_lines_ += reply->message + "\n" + join(reply->notices, "\n") + "\n";
        }
        if (const auto* note = std::get_if<Note>(&action))
            own_lines_ += report::event_of(*note).message + "\n";
        if (const auto* aside = std::get_if<SetAside>(&action)) set_aside.push_back(aside->name);
        if (const auto* forget = std::get_if<Forget>(&action)) forgotten.push_back(forget->name);
    }

    sim::World world_;
    std::map<std::string, std::deque<sim::Behaviour>> next_;
    std::map<std::string, sim::Behaviour> usual_;
    std::vector<std::string> trace_;
    std::string own_lines_;
    Time began_{};
    Time shown_{};
    engine::RequestId requests_ = 0;
};

inline const sim::Behaviour missing{.executable = false};
inline const sim::Behaviour ignores_stop{.time_to_stop = forever};
inline const sim::Behaviour never_ready{.time_to_ready = forever};
inline const sim::Behaviour shortage{.meets_shortage = true};
inline const sim::Behaviour slow{.time_to_ready = 1s, .time_to_stop = 1s};

// The workers a, b and c under a root with these keys.
inline std::string abc(std::string_view root_keys) {
    return fmt::format(
        "supervisor.root = {{ {} }}\nworker.a = {{ ready = 'notify' }}\nworker.b = {{ ready = 'notify' }}\n"
        "worker.c = {{ ready = 'notify' }}\n",
        root_keys);
}

inline std::string pool_file(int instances) {
    return fmt::format(
        "supervisor.pool = {{ strategy = 'simple_one_for_one', children = ['w'], instances = {} }}\n"
        "worker.w = {{ ready = 'notify', restart = 'transient' }}",
        instances);
}

}  // namespace supd::test
