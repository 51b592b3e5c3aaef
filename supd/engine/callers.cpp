#include "callers.hpp"

#include <algorithm>

#include "lifecycle.hpp"
#include "queues.hpp"
#include "tree.hpp"

namespace supd::engine::callers {

void handle(Context& ctx, const CallerLeft& event) {
    const auto found = std::ranges::find_if(ctx.state.followed,
                                            [&](const auto& each) { return each.second == event.request; });
    if (found == ctx.state.followed.end()) return;
    const NodeId id = found->first;
    Node& n = ctx.node(id);
    n.goal = Goal::remove_when_down;
    queues::cancel_start(ctx, id, "lost its caller before it was ready");
    queues::clear_exit(ctx, id);
    if (is_down(n)) return tree::remove(ctx, id);
    // A child that its supervisor is about to stop is left to that, so that the order is kept.
    if (is_stopping(n) || is_being_stopped(ctx.state, id)) return;
    n.cause = ctx.new_cause();
    lifecycle::request_stop(ctx, id, ExitReason::without_caller);
}

}  // namespace supd::engine::callers
