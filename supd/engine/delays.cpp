#include "delays.hpp"

#include <algorithm>
#include <vector>

#include "after_exit.hpp"
#include "main_process.hpp"

namespace supd::engine::delays {
namespace {

// The other deadlines end a backoff or the wait of a queued exit, and find fault with nobody.
bool has_timeout(const Node& node) {
    return is_stopping(node) || (node.spec->worker && node.state != ChildState::running && !is_down(node));
}

}  // namespace

void handle(Context& ctx, const Delayed& event) {
    State& state = ctx.state;
    const auto time_lost_by = [&](NodeId id) { return std::min(event.time, ctx.now - ctx.node(id).since); };
    for (const auto& [deadline, id] : std::vector(state.deadlines.begin(), state.deadlines.end())) {
        if (has_timeout(ctx.node(id))) ctx.set_deadline(id, after(deadline, time_lost_by(id)));
    }
    for (auto& [id, command] : state.stop_commands)
        command.kill_at = after(command.kill_at, time_lost_by(id));
    after_exit::delay(ctx, event.time);
    main_process::delay(ctx, event.time);
    state.foreground.kill_at = after(state.foreground.kill_at, event.time);
}

void handle(Context& ctx, const RunDelayed& event) {
    const Node* node = node_of(ctx.state, event.run);
    if (node == nullptr || !has_timeout(*node)) return;
    const Time until = after(ctx.now, event.time);
    ctx.set_deadline(event.run.node, std::max(node->deadline, until));
    const auto command = ctx.state.stop_commands.find(event.run.node);
    if (command != ctx.state.stop_commands.end())
        command->second.kill_at = std::max(command->second.kill_at, until);
}

bool is_timeout(const State& state, Time deadline) {
    if (deadline == state.foreground.kill_at || deadline == after_exit::next_deadline(state) ||
        deadline == main_process::next_deadline(state)) {
        return true;
    }
    const auto first = state.deadlines.begin();
    return first != state.deadlines.end() && first->first == deadline &&
           has_timeout(state.nodes[first->second]);
}

}  // namespace supd::engine::delays
