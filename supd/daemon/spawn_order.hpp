#pragma once

#include <list>
#include <map>

#include "supd/engine/state.hpp"
#include "supd/loop/loop.hpp"

namespace supd::daemon {

// Keeps the spawns below a supervisor with `parallel = "start"` in their order, although their Preparations
// end in any. One that hangs holds up the others for a second at most.
class SpawnOrder {
public:
    explicit SpawnOrder(loop::Loop& loop) : timer_(loop, [this] { release(); }) {}

    static bool applies_to(const engine::State& state, engine::NodeId worker);

    bool is_empty() const { return queue_.empty(); }
    void add(engine::Run run);
    // Calls `spawn` at once for a run that was not added, or has lost its place.
    void when_its_turn(engine::Run run, loop::Callback spawn);
    bool is_holding(engine::Run run) const;
    void remove(engine::Run run);

private:
    struct Entry {
        engine::Run run;
        Time added;
        loop::Callback spawn;  // once it is prepared
    };

    void release();

    std::list<Entry> queue_;
    std::map<engine::Run, std::list<Entry>::iterator> by_run_;
    Time last_spawn_{};
    loop::Timer timer_;
};

}  // namespace supd::daemon
