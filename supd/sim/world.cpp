#include "supd/sim/world.hpp"

#include <algorithm>
#include <csignal>

#include "supd/base/overloaded.hpp"
#include "supd/engine/query.hpp"

namespace supd::sim {

using namespace engine;

World::World(State state, Time now, BehaviourOf behaviour_of, Observer observer)
    : engine_(std::move(state)),
      now_(now),
      behaviour_of_(std::move(behaviour_of)),
      observer_(std::move(observer)) {
    const State& adopted = engine_.state();
    walk(adopted, root_node, [&](NodeId id) {
        const Node& node = adopted.nodes[id];
        if (node.spec->worker && !is_down(node)) adopt(run_of(adopted, id));
    });
}

World::Process& World::new_process(Run run) {
    return processes_[run] = Process{.behaviour = behaviour_of_(state().nodes[run.node]), .spawned_at = now_};
}

void World::adopt(Run run) {
    const Node& node = state().nodes[run.node];
    if (node.pid == 0) launch(run);
    if (node.pid == 0 && !is_stopping(node)) return;
    Process& process = node.pid == 0 ? processes_.at(run) : new_process(run);
    if (node.state == ChildState::starting) schedule_life(run, process);
    if (!is_stopping(node)) return;
    process.main_exited = node.exit.main_exited;
    if (process.main_exited) process.behaviour.family_time_to_stop = process.behaviour.time_to_stop;
    signal(run, node.exit.killed);
}

void World::launch(Run run) {
    Process& process = new_process(run);
    process.spawned_at = after(now_, process.behaviour.time_to_spawn);
    if (process.behaviour.meets_shortage) return schedule(process, {}, SpawnFailed{run, "no room", true});
    if (!process.behaviour.executable) return schedule(process, {}, SpawnFailed{run, "no such program"});
    schedule(process, {}, Spawned{run, ++last_pid_});
    schedule_life(run, process);
}

void World::schedule_life(Run run, const Process& process) {
    const Behaviour& behaviour = process.behaviour;
    const spec::Worker& worker = *state().nodes[run.node].spec->worker;
    schedule(process, behaviour.lifetime, Exited{run, behaviour.code});
    if (worker.ready.kind == spec::Ready::Kind::exit) {
        const int code = worker.success.empty() ? 0 : worker.success.front();
        schedule(process, behaviour.time_to_ready, Exited{run, static_cast<uint8_t>(code)});
    } else if (worker.ready.kind != spec::Ready::Kind::exec) {
        schedule(process, behaviour.time_to_ready, BecameReady{run});
    }
}

void World::signal(Run run, bool kills) {
    const auto found = processes_.find(run);
    if (found == processes_.end()) return;
    Process& process = found->second;
    const Behaviour& behaviour = process.behaviour;
    if (process.main_exited) {
        schedule(process, kills ? behaviour.time_to_die : behaviour.family_time_to_stop.value_or(0s),
                 Swept{run});
    } else if (kills) {
        schedule(process, behaviour.time_to_die, Exited{run, 0, SIGKILL});
    } else {
        schedule(process, behaviour.time_to_stop, Exited{run});
    }
}

void World::schedule(const Process& process, Duration wait, Event event) {
    if (wait != forever) future_.emplace(after(std::max(now_, process.spawned_at), wait), std::move(event));
}

void World::send(const Event& event) {
    const std::vector<Action> actions = engine_.handle(now_, event);
    observer_(event, actions);
    for (const Action& action : actions) perform(action);
}

void World::perform(const Action& action) {
    std::visit(Overloaded{[&](const Spawn& spawn) { launch(spawn.subject.run); },
                          [&](const Stop& stop) { signal(stop.subject.run, false); },
                          [&](const RunStopCommand& command) { run_stop_command(command.subject.run); },
                          [&](const Sweep& sweep) { signal(sweep.run, false); },
                          [&](const Kill& kill) { signal(kill.run, true); },
                          [&](const StopForeground&) { end_foreground(&Behaviour::time_to_stop, SIGTERM); },
                          [&](const SignalForeground& each) {
                              end_foreground(&Behaviour::time_to_stop, each.signal);
                          },
                          [&](const KillForeground&) { end_foreground(&Behaviour::time_to_die, SIGKILL); },
                          [](const auto&) {}},
               action);
}

void World::run_stop_command(Run run) {
    const auto found = processes_.find(run);
    if (found == processes_.end()) return;
    const Behaviour& behaviour = found->second.behaviour;
    schedule(found->second, behaviour.stop_command_time,
             StopCommandExited{run, behaviour.stop_command_works ? "" : "exit status 1"});
    if (behaviour.stop_command_works) signal(run, false);
}

void World::end_foreground(Duration Behaviour::*wait, int signal) {
    const Process foreground{behaviour_of_(state().nodes[root_node])};
    schedule(foreground, foreground.behaviour.*wait, ForegroundExited{128 + signal});
}

void World::end_process(Run run, uint8_t code, uint8_t signal) {
    const auto found = processes_.find(run);
    if (found != processes_.end()) schedule(found->second, {}, Exited{run, code, signal});
}

// A process has one end, the first of those that were scheduled. A probe's answer can come after it.
void World::deliver(Event event) {
    if (auto* exited = std::get_if<Exited>(&event)) {
        const auto found = processes_.find(exited->run);
        if (found == processes_.end() || found->second.main_exited) return;
        found->second.main_exited = true;
        exited->family_remains = found->second.behaviour.family_time_to_stop.has_value();
        if (!exited->family_remains) processes_.erase(found);
    } else if (const auto* swept = std::get_if<Swept>(&event)) {
        if (processes_.erase(swept->run) == 0) return;
    } else if (const auto* failed = std::get_if<SpawnFailed>(&event)) {
        processes_.erase(failed->run);
    }
    send(event);
}

bool World::step(Time limit) {
    const Time next_event = future_.empty() ? never : future_.begin()->first;
    const Time next = std::min(next_event, engine_.next_deadline());
    if (next == never || next > limit) return false;
    now_ = std::max(now_, next);
    if (next == next_event) {
        deliver(std::move(future_.extract(future_.begin()).mapped()));
    } else {
        send(Tick{});
    }
    return true;
}

void World::run_for(Duration time) {
    const Time end = after(now_, time);
    while (step(end)) {
    }
    now_ = end;
}

bool World::settle(size_t most_steps) {
    for (; most_steps > 0; --most_steps) {
        if (!step()) return true;
    }
    return false;
}

}  // namespace supd::sim
