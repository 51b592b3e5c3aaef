#include "supervisor.hpp"

#include "after_exit.hpp"
#include "extra_instances.hpp"
#include "job_times.hpp"
#include "lifecycle.hpp"
#include "links.hpp"
#include "owners.hpp"
#include "queues.hpp"
#include "strategies.hpp"
#include "supd/base/text.hpp"
#include "tree.hpp"
#include "waiters.hpp"
#include "worker_reloads.hpp"

namespace supd::engine::supervisor {
namespace {

// Whether OTP's supervisor would be in the middle of something, and so not reading its mailbox. OTP has no
// backoff, so waiting for one does not count.
bool is_busy(Context& ctx, NodeId id) {
    const Supervision& s = ctx.supervision(id);
    if (!restarts_groups(ctx.rules(id).strategy)) return ctx.node(id).state == ChildState::starting;
    if (!s.to_stop.empty()) return true;
    if (s.to_start.empty()) return false;
    const Node& next = ctx.node(s.to_start.begin()->second);
    return !is_down(next) ||
           (next.state != ChildState::exit_queued && next.pending_start.not_before <= ctx.now);
}

void handle_queued_exits(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    const std::vector<QueuedExit>& exits = ctx.supervision(id).exits;
    const auto latest_time = [&] {
        return exits.empty() ? never : after(exits.front().at, longest_exit_delay);
    };
    while (is_up(n) && !exits.empty() && (!is_busy(ctx, id) || latest_time() <= ctx.now)) {
        strategies::handle_oldest_exit(ctx, id);
    }
    if (is_up(n)) ctx.set_deadline(id, latest_time());
}

// What commands have done to a supervisor lasts only until it is down. Empty if nobody would miss anything.
std::string describe_loss(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    const ExitReason of_root = ctx.node(root_node).exit.reason;
    const bool supd_exits =
        is_shutting_down(ctx.state) || (of_root != ExitReason::none && !was_requested(of_root));
    if (!n.spec->supervisor || n.goal == Goal::remove_when_down || supd_exits) return {};
    const Supervision& s = ctx.supervision(id);
    const uint32_t instances = ctx.rules(id).instances;
    if (s.scaled_to.value_or(instances) != instances) {
        return fmt::format("{} was scaled to {}, and goes back to the {} of the tree file", n.name,
                           *s.scaled_to, count_of(instances, "instance"));
    }
    std::vector<std::string> added;
    for (const NodeId child : s.children) {
        const Node& c = ctx.node(child);
        const bool comes_back = n.spec->is_pool() && is_wanted_instance(ctx.state, child);
        const bool is_expected = c.state == ChildState::finished_instance || is_owned(ctx.state, child);
        if (c.added_by_user && !comes_back && !is_expected) added.push_back(c.name);
    }
    if (added.empty()) return {};
    return fmt::format("{} loses {}, which the tree file does not have", n.name, list_in_words(added));
}

void root_is_down(Context& ctx, bool was_requested) {
    const Node& root = ctx.node(root_node);
    // supd outlives `stop root` and `restart root`.
    if (was_requested && !is_shutting_down(ctx.state)) return lifecycle::start_if_due(ctx, root_node);
    waiters::report_failed_start(ctx, root_node);
    queues::cancel_start(ctx, root_node, describe(root.exit));
    ctx.state.tree = TreeState::ended;
    ctx.state.root_exit = root.exit;
}

}  // namespace

void advance(Context& ctx, NodeId id) {
    const auto found = ctx.state.supervisions.find(id);
    if (found == ctx.state.supervisions.end() || is_down(ctx.node(id))) return;
    const Supervision& s = found->second;
    const Node& n = ctx.node(id);

    const bool queues_are_empty = s.to_stop.empty() && s.to_start.empty();
    if (n.state == ChildState::starting && s.first_starts == 0 && queues_are_empty)
        lifecycle::become_ready(ctx, id);
    handle_queued_exits(ctx, id);
    extra_instances::remove_spare(ctx, id);

    // A child stays in its queue until it is down or ready, so the next one waits for that.
    if (!s.to_stop.empty()) {
        const NodeId last = s.to_stop.rbegin()->second;
        lifecycle::request_stop(ctx, last, ctx.node(last).pending_stop);
    } else if (is_stopping(n)) {
        if (s.active == 0) child_is_down(ctx, id);
    } else if (!s.to_start.empty()) {
        lifecycle::start_unless_held_back(ctx, s.to_start.begin()->second);
    }
}

void record_exit(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    lifecycle::enter(ctx, id, ChildState::down);
    if (n.spec->supervisor || n.pid != 0) n.ended = ctx.state.jobs.wall_time_at(ctx.now);
    const std::string loss = describe_loss(ctx, id);
    if (!loss.empty()) waiters::add_notice(ctx, id, loss);
    ctx.note(id, note::Ended{n.exit, loss});
    // When root gives up supd exits, and no state is kept anyway.
    if (n.exit.reason == ExitReason::gave_up && id != root_node) {
        walk(ctx.state, id, [&](NodeId below) {
            if (ctx.node(below).spec->worker) ctx.emit(SetAside{ctx.node(below).name});
        });
    }
    after_exit::start(ctx, id);
    links::propagate_exit(ctx, id);
    owners::run_ended(ctx, id);
    owners::instance_ended(ctx, id);
    worker_reloads::worker_is_down(ctx, id);
    n.pid = 0;
    job_times::run_ended(ctx, id);
}

void child_is_down(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    // A child that crashes just before it would have been stopped counts as stopped, and not as a crash.
    const bool was_requested =
        n.state == ChildState::stopping || has_pending_stop(n) || !is_supervised(n) || n.awaits_reload;
    if (!was_requested && !n.was_ready && n.failed_starts < spec::unlimited) ++n.failed_starts;
    record_exit(ctx, id);
    if (n.spec->supervisor) tree::remove_dynamic_children(ctx, id);
    waiters::wake(ctx, id, WaitFor::down);
    if (id == root_node) return root_is_down(ctx, was_requested);

    queues::clear_stop(ctx, id);
    ctx.advance_later(n.parent);
    if (n.goal == Goal::remove_when_down) return tree::remove(ctx, id);
    if (was_requested) return lifecycle::start_if_due(ctx, id);
    if (n.was_ready) return strategies::on_exit(ctx, id);
    strategies::on_failed_start(ctx, id);
}

}  // namespace supd::engine::supervisor
