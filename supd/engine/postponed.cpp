#include "postponed.hpp"

namespace supd::engine::postponed {
namespace {

constexpr Duration retry_interval = 100ms;

// The runs are tried in rotation, so that one which needs more than the others does not hold them up.
void try_next(Context& ctx) {
    PostponedSpawns& spawns = ctx.state.postponed;
    spawns.retry_at = never;
    spawns.is_trying = false;
    auto next = spawns.errors.upper_bound(spawns.last_tried);
    for (size_t left = spawns.errors.size(); left > 0; --left, ++next) {
        if (next == spawns.errors.end()) next = spawns.errors.begin();
        const NodeId id = next->first.node;
        if (ctx.node(id).state != ChildState::starting) continue;  // it has just been cancelled
        spawns.last_tried = next->first;
        spawns.is_trying = true;
        return ctx.emit(Spawn{subject_of(ctx.state, id), instance_args(ctx.state, id)});
    }
}

bool is_being_tried(const PostponedSpawns& spawns, Run run) {
    return spawns.is_trying && spawns.last_tried == run;
}

}  // namespace

void add(Context& ctx, Run run, const std::string& error) {
    PostponedSpawns& spawns = ctx.state.postponed;
    if (spawns.errors.empty()) ctx.note(run.node, note::Postponed{error});
    spawns.errors[run] = error;
    if (is_being_tried(spawns, run)) spawns.is_trying = false;
    if (!spawns.is_trying && spawns.retry_at == never) spawns.retry_at = after(ctx.now, retry_interval);
}

std::string remove(Context& ctx, Run run) {
    PostponedSpawns& spawns = ctx.state.postponed;
    const auto entry = spawns.errors.extract(run);
    if (!entry) return {};
    if (is_being_tried(spawns, run) || spawns.errors.empty()) try_next(ctx);
    return entry.mapped();
}

bool cancel(Context& ctx, Run run) {
    const PostponedSpawns& spawns = ctx.state.postponed;
    if (!spawns.errors.contains(run) || is_being_tried(spawns, run)) return false;
    ctx.follow_ups.emplace_back(SpawnFailed{run});
    return true;
}

void tick(Context& ctx) {
    if (ctx.state.postponed.retry_at <= ctx.now) try_next(ctx);
}

}  // namespace supd::engine::postponed
