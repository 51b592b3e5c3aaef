#include "supd/engine/engine.hpp"

#include "turn.hpp"

namespace supd::engine {

Engine::Engine(const spec::ChildPtr& root) {
    Turn turn{state_, Time{}};
    turn.create(root, no_node, "");
    turn.index_ties();
}

std::vector<Action> Engine::handle(Time now, const Event& event) {
    Turn turn{state_, now};
    std::visit([&](const auto& happened) { turn.on(happened); }, event);
    return turn.finish();
}

Time Engine::next_deadline() const {
    return state_.deadlines.empty() ? never : state_.deadlines.begin()->first;
}

}  // namespace supd::engine
