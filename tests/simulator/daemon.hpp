#pragma once

#include <set>

#include "dice.hpp"
#include "supd/journal/journal.hpp"
#include "supd/sim/world.hpp"

namespace supd::simulator {

// Stands between the engine and the simulated processes, as the real daemon does. It records each event in a
// journal, and performs actions from a queue, so that more events can come while some of them wait.
//
// A crash loses the engine and the queue, which then have to be made again from the journal.
class Daemon {
public:
    // `crash_percent` is the chance of a crash between any two steps. It changes no other choice.
    Daemon(sim::World& world, uint64_t seed, uint32_t crash_percent, bool verbose);

    // As World::step. No time passes while an action waits.
    bool step(Time limit);

    size_t crashes() const { return crashes_; }
    // Of each action that was performed, and of what a daemon must remember: its history and its exit status.
    size_t digest() const;

private:
    void handled(const engine::Event& event, const std::vector<engine::Action>& actions);
    void remember(const engine::Note& note);
    void perform_actions();
    void perform(const engine::Action& action);
    void take_checkpoint();
    void crash_by_chance();
    void recover();

    sim::World& world_;
    Dice dice_;
    Dice crash_dice_;
    uint32_t crash_percent_;
    bool verbose_;
    bool is_performing_ = false;
    size_t crashes_ = 0;
    size_t performed_ = 0;

    // These outlive a crash.
    std::string journal_;
    uint64_t actions_taken_ = 0;
    std::set<engine::Run> unanswered_spawns_;  // each has a process, which the engine has not heard of

    // These do not.
    journal::ActionQueue actions_;
    size_t history_ = 0;
    std::optional<engine::Finished> finished_;
};

}  // namespace supd::simulator
