#pragma once

#include <map>

#include "supd/journal/journal.hpp"
#include "supd/loop/timeout.hpp"
#include "workers.hpp"

namespace supd::daemon {

// Gives the engine its ticks. Before a worker's time runs out, it makes sure that the worker has had that
// time, and that supd has taken in its answer.
class Timeouts {
public:
    struct Dependencies {
        PostEvent post;
        const engine::Engine& engine;
        const journal::ActionQueue& actions;
        Workers& workers;
        HelperProcesses& helpers;
    };

    Timeouts(loop::Loop& loop, Dependencies uses);

    // After each batch of actions.
    void update();
    // The worker has only now got its stop signal or its stop command.
    void stop_began(engine::Run run);
    // After an upgrade or a crash.
    void resume();

private:
    struct WaitsForAnswer {
        Time state_began{};  // tells one start or stop of a node from the next
        uint8_t count = 0;
    };

    void tick();
    Duration time_owed_to(engine::Run run, const engine::Node& node);

    Dependencies uses_;
    loop::Timeout timer_;
    bool is_tick_due_ = false;
    std::map<engine::NodeId, WaitsForAnswer> waits_for_answers_;
};

}  // namespace supd::daemon
