#include "timeouts.hpp"

#include <algorithm>
#include <vector>

#include "supd/engine/policy.hpp"
#include "supd/engine/query.hpp"

namespace supd::daemon {
namespace {

// The wait for an answer that supd has yet to take in doubles each time, up to 5 s in all. It has an end
// because a process can look dead and never be reaped, as under a debugger.
constexpr Duration first_wait_for_answer = 10ms;
constexpr uint8_t most_waits_for_answer = 9;

// A new daemon has to start its probes afresh.
constexpr Duration least_time_after_resuming = 500ms;

}  // namespace

Timeouts::Timeouts(loop::Loop& loop, Dependencies uses)
    : uses_(std::move(uses)),
      timer_(
          loop, [this] { tick(); }, [this](Duration delay) { uses_.post(engine::Delayed{delay}); }) {}

// A tree that only waits for a backoff to end is at rest, and needs no early wake-up.
void Timeouts::update() {
    if (is_tick_due_) tick();
    timer_.move_to(uses_.engine.next_deadline(), uses_.engine.is_next_deadline_a_timeout());
}

void Timeouts::stop_began(engine::Run run) {
    const engine::Node* node = node_of(uses_.engine.state(), run);
    if (node == nullptr || node->exit.killed || loop::now() - node->since <= loop::negligible_delay) return;
    uses_.post(engine::RunDelayed{run, node->spec->shutdown.timeout});
}

void Timeouts::resume() {
    const Time earliest = loop::now() + least_time_after_resuming;
    const Time next = uses_.engine.next_deadline();
    if (next < earliest) uses_.post(engine::Delayed{earliest - next});
}

void Timeouts::tick() {
    // A worker whose stop signal is still in the queue must not be killed for ignoring it.
    is_tick_due_ = !uses_.actions.has_only_spawns();
    if (is_tick_due_) return;
    const engine::State& state = uses_.engine.state();
    const Time now = loop::now();
    std::vector<engine::Run> due;
    for (const auto& [deadline, id] : state.deadlines) {
        if (deadline > now) break;
        if (state.nodes[id].spec->worker) due.push_back(run_of(state, id));
    }
    for (const engine::Run run : due) {
        const engine::Node* node = node_of(state, run);
        if (node == nullptr) continue;
        if (const Duration owed = time_owed_to(run, *node); owed > 0s) {
            uses_.post(engine::RunDelayed{run, owed});
        } else if (node->state == engine::ChildState::starting) {
            uses_.workers.take_in_readiness(run);
        }
    }
    uses_.post(engine::Tick{now});
}

Duration Timeouts::time_owed_to(engine::Run run, const engine::Node& node) {
    const engine::State& state = uses_.engine.state();
    const bool awaits_spawn = runs_before_start(state, run)
                                  ? uses_.helpers.hook_waits_for_supd(run, HelperRole::before_start)
                                  : node.pid == 0 && !state.postponed.errors.contains(run) &&
                                        uses_.workers.spawn_waits_for_supd(run);
    // As long again as it has waited, so that a long queue is not gone through over and over.
    if (awaits_spawn || uses_.helpers.hook_waits_for_supd(run, HelperRole::stop_command))
        return std::max(loop::now() - node.since, first_wait_for_answer);
    if (!uses_.workers.has_unread_answer(run)) return 0s;
    WaitsForAnswer& waits = waits_for_answers_[run.node];
    if (waits.state_began != node.since) waits = {node.since};
    return waits.count < most_waits_for_answer ? first_wait_for_answer * (1 << waits.count++) : 0s;
}

}  // namespace supd::daemon
