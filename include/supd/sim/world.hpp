#pragma once

#include <functional>
#include <map>
#include <optional>

#include "supd/engine/engine.hpp"

// An engine with pretend processes, in virtual time that jumps from one event to the next.
namespace supd::sim {

// How one run of a worker behaves. By default it does all that it should, at once.
// A time of `forever` is a hang. The foreground command and stop commands follow one too.
struct Behaviour {
    bool executable = true;
    bool meets_shortage = false;  // its spawn fails for want of resources, and is tried again
    Duration time_to_spawn{};
    Duration time_to_ready{};     // a step ends well after this long
    Duration lifetime = forever;  // it then exits with `code`, ready or not
    uint8_t code = 1;
    Duration time_to_stop{};
    Duration time_to_die{};  // of KILL
    Duration stop_command_time{};
    bool stop_command_works = true;               // else it fails, and leaves the worker running
    std::optional<Duration> family_time_to_stop;  // if it leaves processes behind
};

class World {
public:
    // Asked once for each spawn. For the foreground command it is given root.
    using BehaviourOf = std::function<Behaviour(const engine::Node&)>;
    // Told of each event, once the engine has handled it.
    using Observer = std::function<void(const engine::Event&, const std::vector<engine::Action>&)>;

    // Workers that `state` has under way carry on as pretend processes.
    World(engine::State state, Time now, BehaviourOf behaviour_of, Observer observer);

    void send(const engine::Event& event);

    // Ends a worker's main process, now.
    void end_process(engine::Run run, uint8_t code, uint8_t signal);

    // Handles the next event. False if none is due by `limit`.
    bool step(Time limit = never);

    void run_for(Duration time);

    // Steps until nothing is left to happen. False if that takes more than `most_steps`.
    bool settle(size_t most_steps);

    // Swaps the engine under the processes, as an upgrade does.
    void replace_state(engine::State state) { engine_ = engine::Engine{std::move(state)}; }

    const engine::State& state() const { return engine_.state(); }
    Time now() const { return now_; }
    size_t processes() const { return processes_.size(); }

private:
    struct Process {
        Behaviour behaviour;
        Time spawned_at{};
        bool main_exited = false;
    };

    void perform(const engine::Action& action);
    Process& new_process(engine::Run run);
    void adopt(engine::Run run);
    void launch(engine::Run run);
    void schedule_life(engine::Run run, const Process& process);
    void signal(engine::Run run, bool kills);
    void schedule(const Process& process, Duration wait, engine::Event event);
    void run_stop_command(engine::Run run);
    void end_foreground(Duration Behaviour::*wait, int signal);
    void deliver(engine::Event event);

    engine::Engine engine_;
    Time now_;
    BehaviourOf behaviour_of_;
    Observer observer_;
    std::map<engine::Run, Process> processes_;
    std::multimap<Time, engine::Event> future_;
    int last_pid_ = 100;
};

}  // namespace supd::sim
