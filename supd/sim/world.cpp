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
    for (const auto& [name, hook] : adopted.hooks.after_exits) {
        after_exit_times_[hook.run.node] = behaviour_of_(adopted.nodes[root_node]).after_exit_time;
        run_hook(hook.run, HookKind::after_exit);
    }
    if (has_processes(adopted.foreground)) adopt_foreground();
}

Duration World::Process::time_to_exit(bool killed) const {
    if (killed) return behaviour.time_to_die;
    return main_exited ? behaviour.family_time_to_stop.value_or(0s) : behaviour.time_to_stop;
}

World::Process World::new_process(NodeId id) {
    const auto known = after_before_start_.extract(run_of(state(), id));
    const Behaviour behaviour = known ? known.mapped() : behaviour_of_(state().nodes[id]);
    after_exit_times_[id] = behaviour.after_exit_time;
    return {.behaviour = behaviour, .spawned_at = now_};
}

void World::adopt(Run run) {
    const Node& node = state().nodes[run.node];
    if (runs_before_start(state(), run)) {
        run_hook(run, HookKind::before_start);
        if (is_stopping(node)) end_hook(run, HookKind::before_start, node.exit.killed);
        return;
    }
    if (node.pid == 0) {
        // The engine itself repeats a spawn that it has postponed.
        const PostponedSpawns& postponed = state().postponed;
        if (postponed.errors.contains(run) && !(postponed.is_trying && postponed.last_tried == run)) return;
        launch(run);
        if (is_stopping(node)) signal(run, node.exit.killed);
        return;
    }
    Process& process = processes_[run] = new_process(run.node);
    if (state().reload_commands.contains(run.node)) run_reload_command(run);
    if (node.state == ChildState::starting) schedule_life(run, process);
    if (const auto handover = state().handovers.find(run.node);
        handover != state().handovers.end() && is_up(node)) {
        process.main_exited = awaits_successor(state(), run);
        if (process.main_exited) process.successor_at = now_;
        if (!process.main_exited && handover->second.awaits_pid_file) daemonize(run, process);
        if (is_looking_for_main(state(), run)) find_main(search_for_main(state(), run.node));
    }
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
    if (!process.behaviour.executable)
        return schedule(process, {}, SpawnFailed{run, "no such program", false, ENOENT});
    schedule(process, {}, Spawned{run, ++last_pid_});
    schedule_life(run, process);
    if (!state().nodes[run.node].spec->worker->exec_context.pid_file.empty()) daemonize(run, process);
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
                          [&](const RunHook& hook) { run_hook(hook.subject.run, hook.kind); },
                          [&](const StopHook& stop) { end_hook(stop.run, HookKind::before_start, false); },
                          [&](const KillHook& kill) { end_hook(kill.run, kill.kind, true); },
                          [&](const FindMain& search) { find_main(search); },
                          [&](const RunReloadCommand& command) { run_reload_command(command.subject.run); },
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

void World::run_hook(Run run, HookKind kind) {
    const bool is_before_start = kind == HookKind::before_start;
    const Behaviour& behaviour = hooks_[{run, kind}] =
        is_before_start ? after_before_start_[run] = behaviour_of_(state().nodes[run.node]) : Behaviour{};
    schedule({}, is_before_start ? behaviour.before_start_time : after_exit_times_[run.node],
             HookExited{run, kind, behaviour.before_start_works ? "" : "exit status 1"});
}

void World::end_hook(Run run, HookKind kind, bool kills) {
    const auto found = hooks_.find({run, kind});
    if (found == hooks_.end()) return;
    schedule({}, kills ? found->second.time_to_die : found->second.time_to_stop,
             HookExited{run, kind, "killed"});
}

void World::daemonize(Run run, Process& process) {
    process.successor_at = after(process.spawned_at, process.behaviour.pid_file_time);
    if (process.behaviour.daemonizes) schedule(process, {}, Exited{run, 0, 0, true});
}

void World::hand_over(Run run, uint8_t code, Duration wait, bool by_message) {
    const auto found = processes_.find(run);
    if (found == processes_.end() || found->second.main_exited) return;
    Process& process = found->second;
    process.successor_at = after(now_, wait);
    if (by_message) schedule(process, {}, MainNamed{run, process.named = ++last_pid_});
    schedule(process, {}, Exited{run, code, 0, true});
}

void World::find_main(const FindMain& search) {
    const Run run = search.subject.run;
    const auto found = processes_.find(run);
    if (found == processes_.end()) return;
    const Process& process = found->second;
    const bool is_in_file =
        !search.subject.worker().exec_context.pid_file.empty() && process.successor_at <= now_;
    int pid = 0;
    if (!process.main_exited) {
        if (is_in_file && !process.behaviour.daemonizes) pid = search.subject.pid;
    } else if (search.named != 0 && search.named == process.named) {
        pid = search.named;
    } else if (is_in_file) {
        pid = ++last_pid_;
    }
    schedule(process, {},
             pid != 0 ? Event{MainFound{run, pid}} : MainNotFound{run, "its pid_file does not exist"});
}

void World::run_reload_command(Run run) {
    const auto found = processes_.find(run);
    if (found == processes_.end()) return;
    const Behaviour& behaviour = found->second.behaviour;
    schedule(found->second, behaviour.reload_command_time,
             ReloadCommandExited{run, behaviour.reload_command_works ? "" : "exit status 1"});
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

void World::end_process(Run run, uint8_t code, uint8_t signal, OomKill oom_kill) {
    const auto found = processes_.find(run);
    if (found != processes_.end())
        schedule(found->second, {}, Exited{run, code, signal, false, "", oom_kill});
}

// Several exits may be scheduled for one process, and only the first counts. A probe's answer can come after
// it.
void World::deliver(Event event) {
    if (auto* exited = std::get_if<Exited>(&event)) {
        const auto found = processes_.find(exited->run);
        if (found == processes_.end() || found->second.main_exited) return;
        found->second.main_exited = true;
        exited->family_remains |= found->second.behaviour.family_time_to_stop.has_value();
        if (!exited->family_remains) processes_.erase(found);
    } else if (const auto* swept = std::get_if<Swept>(&event)) {
        if (processes_.erase(swept->run) == 0) return;
    } else if (const auto* hook = std::get_if<HookExited>(&event)) {
        if (hooks_.erase({hook->run, hook->kind}) == 0) return;
    } else if (const auto* main = std::get_if<MainFound>(&event)) {
        const auto found = processes_.find(main->run);
        if (found == processes_.end() || !is_looking_for_main(state(), main->run)) return;
        // The first process was found to be the main one, but has exited since.
        if (found->second.main_exited && main->pid == state().nodes[main->run.node].pid) return;
        found->second = {found->second.behaviour, found->second.spawned_at};
    } else if (auto* ended = std::get_if<ForegroundExited>(&event)) {
        if (!foreground_ || std::exchange(foreground_->main_exited, true)) return;
        ended->family_remains = foreground_->behaviour.family_time_to_stop.has_value();
        if (!ended->family_remains) foreground_.reset();
    } else if (std::holds_alternative<ForegroundSwept>(event)) {
        if (!std::exchange(foreground_, std::nullopt)) return;
    }
    send(event);
}

bool World::step(Time limit, bool runs_jobs) {
    const Time next_event = future_.empty() ? never : future_.begin()->first;
    const Time next_job = runs_jobs ? state().jobs.next_deadline() : never;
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
