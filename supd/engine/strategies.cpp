#include "strategies.hpp"

#include <algorithm>

#include "job_times.hpp"
#include "lifecycle.hpp"
#include "queues.hpp"
#include "supd/base/text.hpp"
#include "tree.hpp"
#include "waiters.hpp"

namespace supd::engine::strategies {
namespace {

// With no backoff and no limit, a program that cannot even be executed would be tried in a tight loop.
constexpr Duration least_delay_when_not_run = 100ms;

void increment(uint16_t& count) { count += count == UINT16_MAX ? 0 : 1; }

void count_towards_crash_loop(Context& ctx, NodeId child) {
    uint16_t& exits = ctx.node(child).crash_loop_restarts;
    increment(exits);
    if (exits == crash_loop_length) ctx.note(child, note::CrashLoop{exits});
}

// Names the worker at the bottom of an escalation, however many supervisors lie between.
std::string root_cause(const Node& child) {
    const bool passes_on = child.spec->supervisor && !child.exit.detail.empty();
    return passes_on ? child.exit.detail : fmt::format("{} {}", child.name, describe(child.exit));
}

Duration delay_before_retry(Context& ctx, NodeId child, uint32_t earlier_tries, bool is_unlimited,
                            std::optional<Duration> step = std::nullopt) {
    const Node& c = ctx.node(child);
    const Duration delay = step ? spec::stepped_delay(*step, earlier_tries)
                                : spec::backoff_delay(ctx.rules(c.parent).backoff, earlier_tries);
    const bool would_spin =
        is_unlimited && earlier_tries > 0 &&
        (c.exit.reason == ExitReason::not_run || c.exit.reason == ExitReason::hook_failed ||
         c.exit.reason == ExitReason::start_failed);
    return would_spin && delay == Duration::zero() ? least_delay_when_not_run : delay;
}

// The supervisor of `child` stops its children and exits, because of that child.
void exit_supervisor(Context& ctx, NodeId child, ExitReason reason) {
    const Node& c = ctx.node(child);
    const NodeId id = c.parent;
    Node& n = ctx.node(id);
    ExitInfo exit{.reason = reason, .detail = root_cause(c)};
    n.cause = c.cause;
    ctx.supervision(id).failed_worker = failed_worker_of(ctx.state, child);
    if (reason == ExitReason::gave_up) {
        ctx.note(id, note::GivingUp{c.name, budget_of(ctx.state, id, ctx.now).limit});
    } else if (reason == ExitReason::start_failed) {
        const bool lacks_retries =
            c.spec->worker && c.spec->start_retries().count == 0 && c.exit.reason != ExitReason::not_run;
        ctx.note(id, note::Unwinding{c.name, lacks_retries});
    } else {
        ctx.note(id, note::AutoShutdown{c.name});
        if (const ExitInfo& failure = ctx.supervision(id).first_failure; failure.reason != ExitReason::none) {
            exit.code = failure.code;
            exit.detail = failure.detail;
        }
        // Its work is done, which is no failed start even if some sidecar is not up yet.
        if (!n.was_ready) lifecycle::complete_start(ctx, id);
    }
    lifecycle::begin_exit(ctx, id, std::move(exit));
    if (id == root_node) ctx.set_deadline(id, after(ctx.now, n.spec->shutdown.timeout));
    lifecycle::stop_children(ctx, id);
}

void restart(Context& ctx, NodeId child) {
    Node& c = ctx.node(child);
    const spec::Supervisor& rules = ctx.rules(c.parent);
    std::deque<Time>& restarts = ctx.supervision(c.parent).restarts;
    while (!restarts.empty() && after(restarts.front(), rules.period) <= ctx.now) restarts.pop_front();
    const uint32_t limit = budget_of(ctx.state, c.parent, ctx.now).limit;
    if (restarts.size() >= limit) return exit_supervisor(ctx, child, ExitReason::gave_up);
    if (limit != spec::unlimited) restarts.push_back(ctx.now);

    const Duration delay = delay_before_retry(ctx, child, c.backoff_restarts, limit == spec::unlimited);
    increment(c.backoff_restarts);
    count_towards_crash_loop(ctx, child);

    std::vector<std::string> names;
    if (restarts_groups(rules.strategy)) {
        for (const NodeId member : restart_group(ctx, child, StartReason::restart, after(ctx.now, delay))) {
            names.push_back(ctx.node(member).name);
        }
    } else {
        queues::queue_start(ctx, child, StartReason::restart, false);
        c.pending_start.not_before = after(ctx.now, delay);
        names.push_back(c.name);
    }
    ctx.note(child, note::Restarting{ctx.node(c.parent).name, rules.strategy, std::move(names), delay,
                                     static_cast<uint32_t>(restarts.size()), limit, rules.period});
    lifecycle::start_if_due(ctx, child);
}

// A worker that has run to its normal end is in no crash loop, however short its runs are.
void recycle(Context& ctx, NodeId child) {
    Node& c = ctx.node(child);
    c.backoff_restarts = c.crash_loop_restarts = 0;
    queues::queue_start(ctx, child, StartReason::restart, restarts_groups(ctx.rules(c.parent).strategy));
    c.pending_start.counts_as_restart = false;
    c.pending_start.not_before = job_times::earliest_recycle(ctx, child);
    lifecycle::start_if_due(ctx, child);
}

// A supervisor that has failed to start goes by the worker that was the cause of its first failure.
bool keeps_trying(Context& ctx, NodeId child) {
    if (ctx.state.followed.contains(child)) return false;
    const std::string_view worker = failed_worker_of(ctx.state, child);
    const bool is_trying = ctx.node(child).pending_start.tries > 0;
    bool found = false;
    spec::walk(*ctx.node(child).spec, [&](const spec::Child& each) {
        found |= each.worker && each.worker->keep_trying &&
                 (is_trying || each.name == worker.substr(0, worker.find('@')));
    });
    return found;
}

// The command gets its error. The next try is outside the supervisor's queue, so that it holds up no sibling.
void keep_trying(Context& ctx, NodeId child) {
    Node& c = ctx.node(child);
    const uint32_t tries = c.pending_start.tries + 1;
    waiters::report_failed_start(ctx, child);
    queues::cancel_start(
        ctx, child,
        fmt::format("{}; supd keeps trying until `supctl stop {}`", describe(c.exit), shell_quote(c.name)));
    const Duration backoff = spec::backoff_delay(ctx.rules(c.parent).backoff, tries);
    const Duration delay = backoff == Duration::zero() ? least_delay_when_not_run : backoff;
    queues::queue_start(ctx, child, StartReason::command, false);
    c.pending_start.tries = tries;
    c.pending_start.not_before = after(ctx.now, delay);
    count_towards_crash_loop(ctx, child);
    ctx.note(child, note::Retrying{delay, tries});
    lifecycle::start_if_due(ctx, child);
}

// Returns whether `start_retries` allows another try. With `stay_down` the count outlasts a stop, so that a
// worker which is restarted now and then still ends up as failed.
bool retry_start(Context& ctx, NodeId child) {
    Node& c = ctx.node(child);
    PendingStart& start = c.pending_start;
    const spec::StartRetries retries = c.spec->start_retries();
    const uint32_t retry = retries.stays_down() ? c.failed_starts : start.tries + 1;
    if (!start || retry > retries.count) return false;
    ++start.tries;
    const Duration delay =
        delay_before_retry(ctx, child, retry, retries.count == spec::unlimited, retries.step);
    start.not_before = after(ctx.now, delay);
    ctx.note(child, note::Retrying{delay, retry});
    lifecycle::start_if_due(ctx, child);
    return true;
}

// Its supervisor goes on without it, whoever asked for the start.
void stay_down(Context& ctx, NodeId child) {
    const Node& c = ctx.node(child);
    const StartReason reason = c.pending_start.reason;
    const std::string outcome = fmt::format("{}; {}", describe(c.exit), stays_down_notice(c));
    // A command that starts its supervisor succeeds, and would say nothing of it.
    if (reason == StartReason::first && !ctx.state.waiters.contains(child))
        waiters::add_notice(ctx, child, fmt::format("{} {}", c.name, outcome));
    waiters::report_failed_start(ctx, child);
    queues::cancel_start(ctx, child, outcome);
    ctx.note(child, note::LeftDown{ctx.node(c.parent).name, reason == StartReason::command, true});
    tree::mark_finished(ctx, child);
}

void consider_auto_shutdown(Context& ctx, NodeId child) {
    const NodeId parent = ctx.node(child).parent;
    const auto has_work_left = [&](NodeId sibling) {
        const Node& s = ctx.node(sibling);
        return s.spec->significant && (!is_down(s) || s.pending_start || s.state == ChildState::exit_queued);
    };
    switch (ctx.rules(parent).auto_shutdown) {
    case spec::AutoShutdown::never: return;
    case spec::AutoShutdown::all_significant:
        if (std::ranges::any_of(ctx.supervision(parent).children, has_work_left)) return;
        [[fallthrough]];
    case spec::AutoShutdown::any_significant: return exit_supervisor(ctx, child, ExitReason::auto_shutdown);
    }
}

// The supervisor does not restart the child. A command may have asked for a start in the meantime, though.
void leave_down(Context& ctx, NodeId child) {
    lifecycle::start_if_due(ctx, child);
    tree::mark_finished(ctx, child);
}

// Whether a sibling of the child that crashed is started again with it. As in OTP, a transient one is, even
// if it had finished, and a temporary one is not. A start that was pending anyway is not lost.
bool restarts_with_group(const Node& sibling) {
    const bool is_dormant = !sibling.spec->autostart && sibling.state == ChildState::down;
    return sibling.pending_start || (sibling.spec->restart != spec::Restart::temporary && !is_dormant);
}

}  // namespace

void on_failed_start(Context& ctx, NodeId child) {
    if (retry_start(ctx, child)) return;
    const Node& c = ctx.node(child);
    const StartReason reason = c.pending_start.reason;
    const bool is_discarded = reason == StartReason::command && waiters::will_discard(ctx.state, child);
    if (is_out_of_retries(c)) {
        if (!is_discarded) return stay_down(ctx, child);
    } else if (reason == StartReason::command && keeps_trying(ctx, child) && !is_on_trial(ctx.state, child)) {
        return keep_trying(ctx, child);
    }
    const bool stays_down = reason == StartReason::command && !is_discarded;
    waiters::report_failed_start(ctx, child);
    queues::cancel_start(ctx, child, describe(c.exit) + (stays_down ? "; " + stays_down_notice(c) : ""));
    if (stays_down) ctx.note(child, note::LeftDown{ctx.node(c.parent).name, true});
    switch (reason) {
    case StartReason::first:
        if (c.spec->optional) return on_exit(ctx, child);
        return exit_supervisor(ctx, child, ExitReason::start_failed);
    case StartReason::restart:
        // OTP retries a failed restart by a message to itself, so the exits that came earlier go first.
        queues::queue_exit(ctx, child, true);
        for (const NodeId parent = c.parent; !ctx.supervision(parent).exits.empty();)
            handle_oldest_exit(ctx, parent);
        return;
    case StartReason::command:
    case StartReason::none: return tree::mark_finished(ctx, child);
    }
}

void on_exit(Context& ctx, NodeId child) {
    const Node& c = ctx.node(child);
    // Its caller decides whether to run it again. If it stayed listed, a `start` of the pool would revive it.
    if (ctx.state.followed.contains(child) && needs_restart(*c.spec, c.exit))
        return c.pending_start ? lifecycle::start_if_due(ctx, child) : tree::remove(ctx, child);
    if (is_recycled(*c.spec, c.exit)) return recycle(ctx, child);
    if (needs_restart(*c.spec, c.exit)) {
        if (restarts_groups(ctx.rules(c.parent).strategy)) return queues::queue_exit(ctx, child, true);
        return restart(ctx, child);
    }
    if (c.spec->significant) {
        ExitInfo& first = ctx.supervision(c.parent).first_failure;
        if (is_failure(c.exit) && first.reason == ExitReason::none) {
            first = {.reason = c.exit.reason,
                     .code = static_cast<uint8_t>(exit_status(c.exit)),
                     .detail = root_cause(c)};
        }
        return queues::queue_exit(ctx, child, false);
    }
    if (is_failure(c.exit)) ctx.note(child, note::LeftDown{ctx.node(c.parent).name});
    leave_down(ctx, child);
}

void handle_oldest_exit(Context& ctx, NodeId supervisor) {
    const QueuedExit exit = ctx.supervision(supervisor).exits.front();
    queues::clear_exit(ctx, exit.child);
    if (exit.restart) return restart(ctx, exit.child);
    consider_auto_shutdown(ctx, exit.child);
    leave_down(ctx, exit.child);
}

// Nothing stops or starts here. Each member of the group gets a pending stop if it is up, and a pending start
// if it comes back; supervisor::advance then stops them last to first, and starts them first to last. An
// earlier restart or the supervisor's own start may still be under way, and this merges with it.
std::vector<NodeId> restart_group(Context& ctx, NodeId child, StartReason reason, Time not_before) {
    const NodeId parent = ctx.node(child).parent;
    const bool is_crash = reason == StartReason::restart;  // else it is `restart --cascade`
    std::vector<NodeId> starting;
    for (const NodeId member : affected(ctx.rules(parent).strategy, ctx.supervision(parent).children,
                                        tree::index_among_siblings(ctx, child))) {
        Node& m = ctx.node(member);
        // In the queue of starts, a scheduled run would hold up its siblings.
        if (m.spec->is_scheduled())
            queues::cancel_start(ctx, member, "was stopped for a restart of its group");
        const bool comes_back = member == child || restarts_with_group(m);
        if (is_down(m) && !comes_back) continue;
        m.cause = ctx.node(child).cause;
        // A member that has crashed too is covered by this restart, so its exit is not counted. So does OTP.
        queues::clear_exit(ctx, member);
        queues::queue_stop(ctx, member, is_crash ? ExitReason::by_strategy : ExitReason::by_user);
        if (!comes_back || !is_supervised(m)) continue;

        // A pending start keeps its reason, as that decides what its failure means: above all a first start,
        // which the supervisor's own start waits for. It only has to join the queue, if it is not there.
        const PendingStart earlier = m.pending_start;
        if (member == child && earlier.reason != StartReason::first) {
            queues::queue_start(ctx, member, reason, true);
        } else if (!earlier.in_order) {
            queues::queue_start(ctx, member, earlier ? earlier.reason : reason, true);
        }
        // A crash never shortens a backoff that a member is in already. A command ends it.
        m.pending_start.not_before = is_crash ? std::max(earlier.not_before, not_before) : not_before;
        starting.push_back(member);
    }
    ctx.advance_later(parent);
    return starting;
}

}  // namespace supd::engine::strategies
