#include "waiters.hpp"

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

}  // namespace supd::engine::waiters
