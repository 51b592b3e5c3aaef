#include "job_times.hpp"

#include <algorithm>
#include <random>

#include "supd/base/hash.hpp"

namespace supd::engine::job_times {
namespace {

constexpr Duration least_time_between_recycles = 100ms;

// A clock that is set back further than this was simply wrong, and the schedule does not wait for it to catch
// up. A line with "*" in its minute or hour follows the clock, but does not run twice for one minute.
Duration longest_repeat(const spec::CronTimes& times) { return times.is_fixed ? Duration{24h} : 1min; }

bool needs_job(const spec::Child& child) {
    return child.worker &&
           (child.worker->schedule || child.worker->recycle || child.worker->max_runtime != forever);
}

Job* find_job(Context& ctx, NodeId id) {
    const auto found = ctx.state.jobs.by_node.find(id);
    return found == ctx.state.jobs.by_node.end() ? nullptr : &found->second;
}

Job* find_or_add_job(Context& ctx, NodeId id) {
    return needs_job(*ctx.node(id).spec) ? &ctx.state.jobs.by_node[id] : nullptr;
}

void move_deadline(Context& ctx, NodeId id, Job& job, Time deadline) {
    ctx.state.jobs.deadlines.erase({job.deadline, id});
    job.deadline = deadline;
    if (deadline != never) ctx.state.jobs.deadlines.emplace(deadline, id);
}

// A replay of the journal must draw the same number, and another machine or worker a different one.
Duration draw_jitter(Context& ctx, NodeId id, Duration limit) {
    if (limit == Duration::zero()) return limit;
    const auto nanoseconds = ctx.state.jobs.wall_time_at(ctx.now).time_since_epoch().count();
    std::mt19937_64 generator{stable_hash(ctx.node(id).name) ^ static_cast<uint64_t>(nanoseconds)};
    return Duration{generator() % static_cast<uint64_t>(limit.count())};
}

std::optional<spec::WallTime> coming_cron_time(Context& ctx, Job& job, const spec::Schedule& schedule) {
    const spec::WallTime now = ctx.state.jobs.wall_time_at(ctx.now);
    if (job.last_cron_time && *job.last_cron_time - now > longest_repeat(schedule.times))
        job.last_cron_time.reset();
    return next_cron_time(schedule, std::max(now, job.last_cron_time.value_or(now)));
}

// An interval counts from `last_time`. Times that have passed already are left out.
void choose_next_time(Context& ctx, NodeId id, Job& job, Time last_time) {
    const spec::Schedule& schedule = *ctx.node(id).spec->worker->schedule;
    job.jitter = draw_jitter(ctx, id, schedule.jitter);
    if (schedule.is_cron()) {
        job.next_cron_time = coming_cron_time(ctx, job, schedule);
    } else {
        job.next_interval = after(ctx.now - (ctx.now - last_time) % schedule.every, schedule.every);
    }
}

}  // namespace

// A supervisor that stops does not suspend a schedule here, but only when its next time comes. So a short
// restart of the supervisor does not make an interval begin again.
void update(Context& ctx, NodeId id) {
    Job* job = find_or_add_job(ctx, id);
    if (job == nullptr) return forget(ctx, id);
    const Node& n = ctx.node(id);
    if (job->began == never && n.pid != 0) job->began = n.since;  // a reload has given it the key
    if (!is_supervised(n)) drop_next_time(ctx, id);
    if (ctx.state.jobs.next_run(*job) == never && follows_schedule(ctx.state, id))
        choose_next_time(ctx, id, *job, ctx.now);
    move_deadline(ctx, id, *job, std::min(ctx.state.jobs.next_run(*job), end_of_runtime(ctx, id)));
}

void run_began(Context& ctx, NodeId id) {
    if (Job* job = find_or_add_job(ctx, id)) job->last_run = ctx.state.jobs.wall_time_at(ctx.now);
}

void spawned(Context& ctx, NodeId id) {
    if (Job* job = find_or_add_job(ctx, id)) job->began = ctx.now;
    update(ctx, id);
}

void run_ended(Context& ctx, NodeId id) {
    Job* job = find_job(ctx, id);
    if (job == nullptr) return;
    if (ctx.node(id).exit.reason == ExitReason::finished)
        job->last_success = ctx.state.jobs.wall_time_at(ctx.now);
    update(ctx, id);
}

void advance(Context& ctx, NodeId id) {
    Job& job = ctx.state.jobs.by_node.at(id);
    job.last_cron_time = job.next_cron_time;
    if (!follows_schedule(ctx.state, id)) return drop_next_time(ctx, id);
    choose_next_time(ctx, id, job, job.next_interval);
}

void drop_next_time(Context& ctx, NodeId id) {
    Job* job = find_job(ctx, id);
    if (job == nullptr) return;
    job->next_interval = never;
    job->next_cron_time.reset();
}

// A time that the clock has jumped over stays the next one, and so is due at once.
void follow_clock(Context& ctx, NodeId id) {
    Job& job = ctx.state.jobs.by_node.at(id);
    if (!job.next_cron_time) return;
    if (const auto coming = coming_cron_time(ctx, job, *ctx.node(id).spec->worker->schedule))
        job.next_cron_time = std::min(*job.next_cron_time, *coming);
    update(ctx, id);
}

void forget(Context& ctx, NodeId id) {
    const auto entry = ctx.state.jobs.by_node.extract(id);
    if (entry) ctx.state.jobs.deadlines.erase({entry.mapped().deadline, id});
}

Time end_of_runtime(Context& ctx, NodeId id) {
    const Node& n = ctx.node(id);
    if (!is_up(n) || n.pid == 0 || has_pending_stop(n)) return never;
    return after(ctx.state.jobs.by_node.at(id).began, n.spec->worker->max_runtime);
}

Time earliest_recycle(Context& ctx, NodeId id) {
    const Job* job = find_job(ctx, id);
    return after(job != nullptr ? std::min(job->began, ctx.now) : ctx.now, least_time_between_recycles);
}

}  // namespace supd::engine::job_times
