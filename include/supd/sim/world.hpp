#pragma once

#include <functional>
#include <map>
#include <optional>

#include "supd/engine/engine.hpp"

// An engine with simulated processes, in virtual time that jumps from one event to the next.
namespace supd::sim {

// How one run of a worker, or the foreground command, behaves. By default it does all that it should, at
// once. A time of `forever` is a hang.
struct Behaviour {
    bool executable = true;
    bool meets_shortage = false;  // its spawn fails for want of resources, and is tried again
    Duration time_to_spawn{};
    Duration time_to_ready{};     // with `ready = "exit"`, it exits successfully after this long
    Duration lifetime = forever;  // it then exits with `code`, ready or not
    uint8_t code = 1;
    Duration time_to_stop{};
    Duration time_to_die{};  // after KILL
    Duration stop_command_time{};
    bool stop_command_works = true;               // else it fails, and leaves the worker running
    std::optional<Duration> family_time_to_stop;  // if it leaves processes behind
    Duration reload_command_time{};
    bool reload_command_works = true;
    Duration before_start_time{};
    bool before_start_works = true;
    Duration after_exit_time{};
    bool daemonizes = true;    // if it has a `pid_file`; else that names its first process
    Duration pid_file_time{};  // from its spawn until the file is there
};

class World {
public:
    // Asked once for each spawn, or for the `before_start` that leads to it. For the foreground command it is
    // given root.
    using BehaviourOf = std::function<Behaviour(const engine::Node&)>;
    // Told of each event, once the engine has handled it.
    using Observer = std::function<void(const engine::Event&, const std::vector<engine::Action>&)>;

    // The processes that `state` has already carry on as simulated ones.
    World(engine::State state, Time now, BehaviourOf behaviour_of, Observer observer);

    void send(const engine::Event& event);

    // From now on the actions of each event go to `receiver`, which must call `perform` for them.
    void divert_actions(Observer receiver) { receiver_ = std::move(receiver); }
    void perform(const engine::Action& action);

    // Ends a worker's main process, now.
    void end_process(engine::Run run, uint8_t code, uint8_t signal,
                     engine::OomKill oom_kill = engine::OomKill::none);

    void end_foreground(int status);

    // The worker sends STOPPING=1, and exits after its `time_to_stop`.
    void announce_stop(engine::Run run);

    // The main process exits with `code`, and leaves a member that its pid file names after `wait`. With
    // `by_message`, it sends MAINPID= first.
    void hand_over(engine::Run run, uint8_t code, Duration wait, bool by_message);

    // supd does nothing for this long, and then tells the engine so.
    void delay(Duration time);

    // Handles the next event. False if none is due by `limit`. With no limit, schedules and `max_runtime` are
    // left out, since a tree that has them would never come to rest.
    bool step(Time limit = never) { return step(limit, limit != never); }
    bool step(Time limit, bool runs_jobs);

    void run_for(Duration time);

    // Steps until nothing is left to happen. False if that takes more than `most_steps`.
    bool settle(size_t most_steps);

    // Swaps the engine under the processes, as an upgrade or a recovery does.
    void replace_state(engine::State state) { engine_ = engine::Engine{std::move(state)}; }

    const engine::State& state() const { return engine_.state(); }
    Time now() const { return now_; }
    size_t processes() const { return processes_.size() + hooks_.size() + (foreground_ ? 1 : 0); }

private:
    struct Process {
        Behaviour behaviour;
        Time spawned_at{};
        bool main_exited = false;
        Time successor_at = never;  // when the pid file names a living member
        int named = 0;              // a living member that MAINPID= has named

        // How long the main process, or else what it left behind, takes to exit after KILL or a stop signal.
        Duration time_to_exit(bool killed) const;
    };

    Process new_process(engine::NodeId id);
    void adopt(engine::Run run);
    void launch(engine::Run run);
    void schedule_life(engine::Run run, const Process& process);
    void signal(engine::Run run, bool kills);
    void schedule(const Process& process, Duration wait, engine::Event event);
    void run_stop_command(engine::Run run);
    void run_hook(engine::Run run, engine::HookKind kind);
    void end_hook(engine::Run run, engine::HookKind kind, bool kills);
    void daemonize(engine::Run run, Process& process);
    void find_main(const engine::FindMain& search);
    void run_reload_command(engine::Run run);
    void adopt_foreground();
    void start_foreground();
    void signal_foreground(int signal);
    void deliver(engine::Event event);

    engine::Engine engine_;
    Time now_;
    BehaviourOf behaviour_of_;
    Observer observer_;
    Observer receiver_;
    std::map<engine::Run, Process> processes_;
    std::map<std::pair<engine::Run, engine::HookKind>, Behaviour> hooks_;
    std::map<engine::Run, Behaviour> after_before_start_;  // until their spawns
    std::map<engine::NodeId, Duration> after_exit_times_;
    std::optional<Process> foreground_;
    std::multimap<Time, engine::Event> future_;
    int last_pid_ = 100;
};

}  // namespace supd::sim
