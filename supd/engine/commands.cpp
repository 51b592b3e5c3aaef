#include "commands.hpp"

#include <algorithm>

#include "draft.hpp"
#include "shutdown.hpp"
#include "unkillable.hpp"
#include "waiters.hpp"

namespace supd::engine::commands {
namespace {

template <typename Body>
request::Names names_in(const Body& body) {
    if constexpr (requires { body.names; }) return body.names;
    if constexpr (requires { body.name; }) return {body.name};
    if constexpr (requires { body.pool; }) return {body.pool};
    if constexpr (requires { body.supervisor; }) return {body.supervisor};
    return {};
}

Result<std::vector<NodeId>> look_up_all(const State& state, const request::Names& names) {
    std::vector<NodeId> ids;
    for (const std::string& name : names) {
        const Result<NodeId> id = look_up(state, name);
        if (!id) return id.error();
        ids.push_back(*id);
    }
    std::ranges::sort(ids, [&](NodeId a, NodeId b) { return starts_before(state, a, b); });
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    return ids;
}

void accept(Context& ctx, Draft draft) {
    ctx.emit(Accepted{draft.request, std::move(draft.spawned_name)});
    ctx.state.commands.emplace(draft.request, std::move(draft.pending));
    ctx.commands_to_advance.push_back(draft.request);
}

void shut_down(Context& ctx, const Command& command, bool force) {
    ctx.emit(ShutdownRequested{});
    if (shutdown::wait_for_foreground(ctx, command, force)) return;
    const Cause cause = ctx.new_cause();
    ctx.note(root_node, note::Commanded{command.body}).cause = cause;
    shutdown::stop_tree(ctx, cause, force);
    if (command.request == no_request) return;
    accept(ctx, {.request = command.request, .pending = {.cause = cause, .force = force}});
    unkillable::note_existing(ctx, command.request, root_node);
    if (!is_down(ctx.node(root_node))) waiters::add(ctx, command.request, root_node, WaitFor::down);
}

void handle_body(Context& ctx, const Command& command, const request::Shutdown& body) {
    shut_down(ctx, command, body.force);
}

void handle_body(Context& ctx, const Command& command, const OwnShutdown& body) {
    shut_down(ctx, command, body.force);
}

template <typename Body>
void handle_body(Context& ctx, const Command& command, const Body& body) {
    const auto refuse = [&](const Error& error, Reply::Outcome outcome = Reply::Outcome::failed) {
        ctx.emit(Reply{command.request, outcome, error.message});
    };
    Result<std::vector<NodeId>> targets = look_up_all(ctx.state, names_in(body));
    if (!targets) return refuse(targets.error(), Reply::Outcome::no_such_name);
    if constexpr (requires { body.owner; }) {
        if (!body.owner.empty() && find(ctx.state, body.owner) == no_node)
            return refuse(no_such_child(ctx.state, body.owner), Reply::Outcome::no_such_name);
    }
    Draft draft{command.request, std::move(*targets), {.cause = ctx.new_cause()}};
    if (is_shutting_down(ctx.state) && !std::is_same_v<Body, request::Stop>)
        return refuse(failure("supd is shutting down"));

    // The command's note must come before those of its effects, so it is written now and taken back on a
    // refusal.
    const size_t earlier_actions = ctx.actions.size();
    ctx.note(draft.targets.empty() ? root_node : draft.target(), note::Commanded{command.body}).cause =
        draft.pending.cause;
    const Result<> prepared = prepare(ctx, body, draft);
    if (prepared) return accept(ctx, std::move(draft));
    ctx.actions.resize(earlier_actions);
    refuse(prepared.error());
}

}  // namespace

void handle(Context& ctx, const Command& command) {
    ctx.state.last_request = std::max(ctx.state.last_request, command.request);
    std::visit([&](const auto& body) { handle_body(ctx, command, body); }, command.body);
}

}  // namespace supd::engine::commands
