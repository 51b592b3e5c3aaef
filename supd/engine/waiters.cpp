#include "waiters.hpp"

#include <algorithm>

namespace supd::engine::waiters {

void add(Context& ctx, RequestId request, NodeId id, WaitFor condition) {
    ++ctx.state.commands.at(request).awaited;
    ctx.state.waiters.emplace(id, Waiter{request, condition});
}

void wake(Context& ctx, NodeId id, WaitFor condition, const std::string& error) {
    auto [waiter, last] = ctx.state.waiters.equal_range(id);
    while (waiter != last) {
        if (waiter->second.condition != condition) {
            ++waiter;
            continue;
        }
        PendingCommand& command = ctx.state.commands.at(waiter->second.request);
        if (!error.empty()) command.errors.push_back(error);
        --command.awaited;
        ctx.commands_to_advance.push_back(waiter->second.request);
        waiter = ctx.state.waiters.erase(waiter);
    }
}

void report_failed_start(Context& ctx, NodeId id) {
    const auto [first, last] = ctx.state.waiters.equal_range(id);
    for (auto waiter = first; waiter != last; ++waiter) {
        std::string& worker = ctx.state.commands.at(waiter->second.request).failed_worker;
        if (waiter->second.condition == WaitFor::ready && worker.empty())
            worker = failed_worker_of(ctx.state, id);
    }
}

bool will_discard(const State& state, NodeId id) {
    if (is_on_trial(state, id)) return true;
    const auto [first, last] = state.waiters.equal_range(id);
    return std::any_of(first, last, [&](const auto& waiter) {
        const std::deque<Task>& tasks = state.commands.at(waiter.second.request).tasks;
        return !tasks.empty() && tasks.front().kind == TaskKind::discard;
    });
}

void add_notice(Context& ctx, NodeId id, const std::string& notice) {
    for (auto& [request, command] : ctx.state.commands) {
        if (command.cause == ctx.node(id).cause) command.notices.push_back(notice);
    }
}

}  // namespace supd::engine::waiters
