#include "jobs.hpp"

#include <algorithm>

#include "job_times.hpp"
#include "lifecycle.hpp"
#include "queues.hpp"

namespace supd::engine::jobs {
namespace {

constexpr Duration least_step_worth_logging = 1s;

void stop_overlong_run(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    const std::string limit = format_duration(n.spec->worker->max_runtime);
    n.cause = ctx.new_cause();
    ctx.note(id, note::Unhealthy{{.reason = ExitReason::max_runtime, .detail = limit}});
    lifecycle::stop_failed_worker(ctx, id, ExitReason::max_runtime, limit);
}

// A scheduled start is as one by hand: it waits for no sibling, and its failure concerns no supervisor.
void run_or_skip(Context& ctx, NodeId id) {
    Node& n = ctx.node(id);
    if (!is_supervised(n) || is_shutting_down(ctx.state)) return;
    if (!follows_schedule(ctx.state, id)) {
        ctx.note(id, note::RunSkipped{ctx.node(n.parent).name});
    } else if (!is_down(n) || n.pending_start || n.exit.unkillable || n.awaits_reload) {
        ctx.note(id, note::RunSkipped{});
    } else {
        n.cause = ctx.new_cause();
        queues::queue_start(ctx, id, StartReason::command, false);
        lifecycle::start_if_due(ctx, id);
    }
}

}  // namespace

void handle(Context& ctx, const JobTick&) {
    const Jobs& jobs = ctx.state.jobs;
    while (jobs.next_deadline() <= ctx.now) {
        const NodeId id = jobs.deadlines.begin()->second;
        if (job_times::end_of_runtime(ctx, id) <= ctx.now) stop_overlong_run(ctx, id);
        if (jobs.next_run(jobs.by_node.at(id)) <= ctx.now) {
            job_times::advance(ctx, id);
            run_or_skip(ctx, id);
        }
        job_times::update(ctx, id);
    }
}

void handle(Context& ctx, const ClockSet& event) {
    Jobs& jobs = ctx.state.jobs;
    const Duration step = event.time - jobs.wall_time_at(ctx.now);
    jobs.clock_set_at = ctx.now;
    jobs.clock_set_to = event.time;
    const auto follows_clock = [](const auto& entry) { return entry.second.next_cron_time.has_value(); };
    if (std::chrono::abs(step) >= least_step_worth_logging &&
        std::ranges::any_of(jobs.by_node, follows_clock))
        ctx.note(root_node, note::ClockJumped{step}).cause = ctx.new_cause();
    for (const auto& [id, job] : jobs.by_node) job_times::follow_clock(ctx, id);
}

}  // namespace supd::engine::jobs
