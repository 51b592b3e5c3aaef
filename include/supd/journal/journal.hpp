#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "supd/engine/engine.hpp"
#include "supd/snapshot/engine.hpp"

// How the engine's work survives the death of the process that runs it. The daemon and the simulator both use
// this. A journal is a checkpoint of the state, and then a record of each event. The engine is deterministic,
// so replaying the events gives the same state and the same actions again.
//
// An event is recorded after the engine has handled it, so one that crashes the engine is never replayed. It
// is recorded before its actions are performed, so nothing is done that the journal does not explain.
namespace supd::journal {

// Appends one record, with its length in front.
template <typename T>
void append_record(std::string& journal, const T& record) {
    const size_t start = journal.size();
    journal.resize(start + sizeof(uint32_t));
    snapshot::append_binary(journal, record);
    const auto size = static_cast<uint32_t>(journal.size() - start - sizeof(uint32_t));
    std::memcpy(&journal[start], &size, sizeof size);
}

// Removes the first record from `journal`. Nothing at its end, or at a record that was cut short.
std::optional<std::string_view> take_record(std::string_view& journal);

// The actions that are still to be performed.
//
// Spawns are slow, so they wait behind all the others. They are also the only actions that can be worked
// out from the state again. The others are counted as they are taken, and that count is all that a new
// process needs in order to perform each of them once.
class ActionQueue {
public:
    explicit ActionQueue(uint64_t taken = 0) : taken_(taken) {}

    void push(engine::Action action);  // not a Note
    engine::Action pop();              // it must not be empty

    bool empty() const { return others_.empty() && spawns_.empty(); }
    bool has_only_spawns() const { return others_.empty(); }
    const std::deque<engine::Action>& others() const { return others_; }
    uint64_t taken() const { return taken_; }

    // After a replay or an upgrade: queues a spawn for each run that is waiting for one and has no process.
    void queue_missing_spawns(const engine::State& state,
                              const std::function<bool(engine::Run)>& has_process);

private:
    std::deque<engine::Action> others_;
    std::deque<engine::Spawn> spawns_;  // oldest run first, an order that can be worked out again too
    uint64_t taken_;
};

// Whether the run was asked to stop while its spawn waited in the queue. The answer is then SpawnFailed.
bool is_cancelled(const engine::State& state, const engine::Spawn& spawn);

// The queue's other actions, and the fact that supd has finished, exist only as the result of a replay.
bool can_take_checkpoint(const engine::State& state, const ActionQueue& actions);

// Brings a checkpoint up to date.
class Replay {
public:
    // The two counts are ActionQueue::taken: at the checkpoint, and when the process died.
    Replay(engine::State checkpoint, uint64_t taken_at_checkpoint, uint64_t taken)
        : engine(std::move(checkpoint)), actions(taken), next_number_(taken_at_checkpoint) {}

    // Returns the event's notes.
    std::vector<engine::Note> apply(Time now, const engine::Event& event);

    engine::Engine engine;
    ActionQueue actions;                       // without spawns
    std::optional<engine::Finished> finished;  // even if it has been taken, since nothing else records it

private:
    uint64_t next_number_;
};

}  // namespace supd::journal
