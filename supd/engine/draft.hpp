#pragma once

#include "context.hpp"

namespace supd::engine::commands {

// One command, while it is checked and given its tasks.
struct Draft {
    RequestId request = no_request;
    std::vector<NodeId> targets;  // the children that it names, in start order
    PendingCommand pending;
    std::string spawned_name;

    NodeId target() const { return targets.front(); }
};

// There is one `prepare` for each kind of command. It makes every check before its first change.

// In lifecycle_commands.cpp
Result<> prepare(Context& ctx, const request::Start& start, Draft& draft);
Result<> prepare(Context& ctx, const request::Stop& stop, Draft& draft);
Result<> prepare(Context& ctx, const request::Restart& restart, Draft& draft);
Result<> prepare(Context& ctx, const request::SurgeRestart& restart, Draft& draft);
Result<> prepare(Context& ctx, const request::ReloadWorkers& reload, Draft& draft);
Result<> prepare(Context& ctx, const ReloadTree& reload, Draft& draft);

// In topology_commands.cpp
Result<> prepare(Context& ctx, const request::Spawn& spawn, Draft& draft);
Result<> prepare(Context& ctx, const request::Scale& scale, Draft& draft);
Result<> prepare(Context& ctx, const AddChild& add, Draft& draft);
Result<> prepare(Context& ctx, const request::Remove& remove, Draft& draft);
Result<> prepare(Context& ctx, const request::Link& link, Draft& draft);
Result<> prepare(Context& ctx, const request::Unlink& unlink, Draft& draft);

}  // namespace supd::engine::commands
