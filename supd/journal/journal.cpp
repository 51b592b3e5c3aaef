#include "supd/journal/journal.hpp"

#include <algorithm>

#include "supd/engine/query.hpp"

namespace supd::journal {

using namespace engine;

namespace {

uint32_t serial_of(const Spawn& spawn) { return spawn.subject.run.serial; }

}  // namespace

std::optional<std::string_view> take_record(std::string_view& journal) {
    uint32_t size = 0;
    if (journal.size() < sizeof size) return std::nullopt;
    std::memcpy(&size, journal.data(), sizeof size);
    if (journal.size() - sizeof size < size) return std::nullopt;
    const std::string_view record = journal.substr(sizeof size, size);
    journal.remove_prefix(sizeof size + size);
    return record;
}

void ActionQueue::push(Action action) {
    auto* spawn = std::get_if<Spawn>(&action);
    if (spawn == nullptr) return others_.push_back(std::move(action));
    const auto place = std::ranges::upper_bound(spawns_, serial_of(*spawn), {}, serial_of);
    spawns_.insert(place, std::move(*spawn));
}

Action ActionQueue::pop() {
    const auto take_first = [](auto& queue) {
        Action action = std::move(queue.front());
        queue.pop_front();
        return action;
    };
    if (others_.empty()) return take_first(spawns_);
    ++taken_;
    return take_first(others_);
}

void ActionQueue::queue_missing_spawns(const State& state, const std::function<bool(Run)>& has_process) {
    const PostponedSpawns& postponed = state.postponed;
    for (NodeId id = 0; id < state.nodes.size(); ++id) {
        const Node& node = state.nodes[id];
        const Run run = run_of(state, id);
        if (is_down(node) || !node.spec->worker || node.pid != 0 || has_process(run)) continue;
        if (runs_before_start(state, run)) continue;
        const bool is_being_tried = postponed.is_trying && postponed.last_tried == run;
        if (postponed.errors.contains(run) && !is_being_tried) continue;  // the engine will ask again
        spawns_.push_back({subject_of(state, id), instance_args(state, id)});
    }
    std::ranges::sort(spawns_, {}, serial_of);
}

bool is_cancelled(const State& state, const Spawn& spawn) {
    const Node* node = node_of(state, spawn.subject.run);
    return node == nullptr || node->state != ChildState::starting;
}

bool can_take_checkpoint(const State& state, const ActionQueue& actions) {
    return actions.has_only_spawns() && state.tree != TreeState::finished;
}

std::vector<Note> Replay::apply(Time now, const Event& event) {
    std::vector<Note> notes;
    for (Action& action : engine.handle(now, event)) {
        if (const auto* end = std::get_if<Finished>(&action)) finished = *end;
        if (auto* note = std::get_if<Note>(&action)) {
            notes.push_back(std::move(*note));
        } else if (!std::holds_alternative<Spawn>(action) && next_number_++ >= actions.taken()) {
            actions.push(std::move(action));
        }
    }
    return notes;
}

}  // namespace supd::journal
