#include "supd/sim/world.hpp"

#include <algorithm>
#include <csignal>

#include "supd/base/overloaded.hpp"
#include "supd/engine/query.hpp"

namespace supd::sim {

using namespace engine;

namespace {

// As a shell reports them.
constexpr int status_not_found = 127;
constexpr int status_of_signals = 128;

}  // namespace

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
    if (has_processes(adopted.foreground)) adopt_foreground();
}

Duration World::Process::time_to_exit(bool killed) const {
    if (killed) return behaviour.time_to_die;
    return main_exited ? behaviour.family_time_to_stop.value_or(0s) : behaviour.time_to_stop;
}

World::Process World::new_process(NodeId id) const {
    return {.behaviour = behaviour_of_(state().nodes[id]), .spawned_at = now_};
}

void World::adopt(Run run) {
    const Node& node = state().nodes[run.node];
    if (node.pid == 0) {
        // The engine itself repeats a spawn that it has postponed.
        const PostponedSpawns& postponed = state().postponed;
        if (postponed.errors.contains(run) && !(postponed.is_trying && postponed.last_tried == run)) return;
        launch(run);
        if (is_stopping(node)) signal(run, node.exit.killed);
        return;
    }
    Process& process = processes_[run] = new_process(run.node);
    if (node.state == ChildState::starting) schedule_life(run, process);
    if (!is_stopping(node)) return;
    process.main_exited = node.exit.main_exited;
    if (process.main_exited) process.behaviour.family_time_to_stop = process.behaviour.time_to_stop;

    const auto command = state().stop_commands.find(run.node);
    if (command == state().stop_commands.end()) return signal(run, node.exit.killed);
    const std::optional<Exited>& exit = command->second.exit;
    if (!exit) return run_stop_command(run);
    schedule(process, process.behaviour.stop_command_time, StopCommandExited{run});
    process.main_exited = true;
    process.behaviour.family_time_to_stop = process.behaviour.time_to_stop;
    if (!exit->family_remains) processes_.erase(run);
}

void World::launch(Run run) {
    Process process = new_process(run.node);
    process.spawned_at = after(now_, process.behaviour.time_to_spawn);
    if (process.behaviour.meets_shortage) return schedule(process, {}, SpawnFailed{run, "no room", true});
    if (!process.behaviour.executable) return schedule(process, {}, SpawnFailed{run, "no such program"});
    schedule(process, {}, Spawned{run, ++last_pid_});
    schedule_life(run, process);
    processes_[run] = process;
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
    const Process& process = found->second;
    schedule(
        process, process.time_to_exit(kills),
        process.main_exited ? Event{Swept{run}} : Exited{run, 0, static_cast<uint8_t>(kills ? SIGKILL : 0)});
}

void World::schedule(const Process& process, Duration wait, Event event) {
    if (wait != forever) future_.emplace(after(std::max(now_, process.spawned_at), wait), std::move(event));
}

void World::send(const Event& event) {
    const std::vector<Action> actions = engine_.handle(now_, event);
    observer_(event, actions);
    if (receiver_) return receiver_(event, actions);
    for (const Action& action : actions) perform(action);
}

void World::perform(const Action& action) {
    std::visit(Overloaded{[&](const Spawn& spawn) { launch(spawn.subject.run); },
                          [&](const Stop& stop) { signal(stop.subject.run, false); },
                          [&](const RunStopCommand& command) { run_stop_command(command.subject.run); },
                          [&](const Sweep& sweep) { signal(sweep.run, false); },
                          [&](const Kill& kill) { signal(kill.run, true); },
                          [&](const StartForeground&) { start_foreground(); },
                          [&](const StopForeground&) { signal_foreground(SIGTERM); },
                          [&](const SweepForeground&) { signal_foreground(SIGTERM); },
                          [&](const SignalForeground& each) { signal_foreground(each.signal); },
                          [&](const KillForeground&) { signal_foreground(SIGKILL); }, [](const auto&) {}},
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

void World::adopt_foreground() {
    const ForegroundState stage = state().foreground.state;
    Process& process = foreground_.emplace(new_process(root_node));
    if (stage == ForegroundState::running) return;
    process.main_exited = stage == ForegroundState::sweeping;
    if (process.main_exited) process.behaviour.family_time_to_stop = process.behaviour.time_to_stop;
    signal_foreground(state().foreground.killed ? SIGKILL : SIGTERM);
}

void World::start_foreground() {
    Process& process = foreground_.emplace(new_process(root_node));
    Behaviour& behaviour = process.behaviour;
    if (behaviour.executable) return schedule(process, behaviour.lifetime, ForegroundExited{behaviour.code});
    behaviour.family_time_to_stop.reset();
    end_foreground(status_not_found);
}

// It exits on the signals that would stop supd, and handles all others.
void World::signal_foreground(int signal) {
    const bool ends_it =
        signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM || signal == SIGKILL;
    if (!foreground_ || !ends_it) return;
    schedule(
        *foreground_, foreground_->time_to_exit(signal == SIGKILL),
        foreground_->main_exited ? Event{ForegroundSwept{}} : ForegroundExited{status_of_signals + signal});
}

void World::end_foreground(int status) {
    if (foreground_) schedule(*foreground_, {}, ForegroundExited{status});
}

void World::announce_stop(Run run) {
    const auto found = processes_.find(run);
    if (found == processes_.end() || found->second.main_exited) return;
    schedule(found->second, {}, StopAnnounced{run});
    signal(run, false);
}

void World::delay(Duration time) {
    now_ = after(now_, time);
    send(Delayed{time});
}

void World::end_process(Run run, uint8_t code, uint8_t signal) {
    const auto found = processes_.find(run);
    if (found != processes_.end()) schedule(found->second, {}, Exited{run, code, signal});
}

// Several exits may be scheduled for one process, and only the first counts. A probe's answer can come after
// it.
void World::deliver(Event event) {
    if (auto* exited = std::get_if<Exited>(&event)) {
        const auto found = processes_.find(exited->run);
        if (found == processes_.end() || found->second.main_exited) return;
        found->second.main_exited = true;
        exited->family_remains = found->second.behaviour.family_time_to_stop.has_value();
        if (!exited->family_remains) processes_.erase(found);
    } else if (const auto* swept = std::get_if<Swept>(&event)) {
        if (processes_.erase(swept->run) == 0) return;
    } else if (auto* ended = std::get_if<ForegroundExited>(&event)) {
        if (!foreground_ || std::exchange(foreground_->main_exited, true)) return;
        ended->family_remains = foreground_->behaviour.family_time_to_stop.has_value();
        if (!ended->family_remains) foreground_.reset();
    } else if (std::holds_alternative<ForegroundSwept>(event)) {
        if (!std::exchange(foreground_, std::nullopt)) return;
    }
    send(event);
}

bool World::step(Time limit) {
    const Time next_event = future_.empty() ? never : future_.begin()->first;
    const Time next_job = limit == never ? never : state().jobs.next_deadline();
    const Time next = std::min({next_event, engine_.next_deadline(), next_job});
    if (next == never || next > limit) return false;
    now_ = std::max(now_, next);
    if (next == next_event) {
        deliver(std::move(future_.extract(future_.begin()).mapped()));
    } else if (next == engine_.next_deadline()) {
        send(Tick{});
    } else {
        send(JobTick{});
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
