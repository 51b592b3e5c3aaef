#include "spawn_order.hpp"

#include <algorithm>

#include "supd/loop/task.hpp"

namespace supd::daemon {
namespace {

constexpr Duration longest_wait_for_earlier_spawn = 1s;

}  // namespace

bool SpawnOrder::applies_to(const engine::State& state, engine::NodeId worker) {
    for (engine::NodeId id = state.nodes[worker].parent; id != engine::no_node; id = state.nodes[id].parent) {
        if (state.nodes[id].spec->supervisor->parallel == spec::Parallel::start) return true;
    }
    return false;
}

void SpawnOrder::add(engine::Run run) { by_run_[run] = queue_.insert(queue_.end(), {run, loop::now()}); }

void SpawnOrder::when_its_turn(engine::Run run, loop::Callback spawn) {
    const auto found = by_run_.find(run);
    if (found == by_run_.end()) return spawn();
    found->second->spawn = std::move(spawn);
    release();
}

bool SpawnOrder::is_holding(engine::Run run) const {
    const auto found = by_run_.find(run);
    return found != by_run_.end() && found->second->spawn;
}

void SpawnOrder::remove(engine::Run run) {
    const auto removed = by_run_.extract(run);
    if (!removed) return;
    queue_.erase(removed.mapped());
    timer_.start(0s);
}

void SpawnOrder::release() {
    const Time end_of_batch = loop::now() + loop::longest_batch;
    while (!queue_.empty()) {
        Entry& first = queue_.front();
        // The loop takes a preparation no further while it is busy with the spawns before it.
        const Time loses_place_at = std::max(first.added, last_spawn_) + longest_wait_for_earlier_spawn;
        if (!first.spawn && loop::now() < loses_place_at) return timer_.start_at(loses_place_at);
        if (loop::now() >= end_of_batch) return timer_.start(0s);
        const loop::Callback spawn = std::move(first.spawn);
        by_run_.erase(first.run);
        queue_.pop_front();
        if (!spawn) continue;
        spawn();
        last_spawn_ = loop::now();
    }
    timer_.stop();
}

}  // namespace supd::daemon
