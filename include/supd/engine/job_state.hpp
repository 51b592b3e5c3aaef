#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "supd/engine/ids.hpp"
#include "supd/spec/schedule.hpp"

// The state behind `schedule`, `max_runtime` and `recycle`.
namespace supd::engine {

// A worker that has one of those keys.
struct Job {
    Time began = never;     // when its latest run got its process
    Time deadline = never;  // its next run, or the end of its `max_runtime`

    // Its next time, on the clock that its schedule follows. It has neither while the schedule is suspended.
    Time next_interval = never;
    std::optional<spec::WallTime> next_cron_time;
    Duration jitter{};  // by which the run follows that time

    std::optional<spec::WallTime> last_cron_time;  // which must not come again if the clock is set back
    std::optional<spec::WallTime> last_run;        // when it began
    std::optional<spec::WallTime> last_success;    // when it ended

    SUPD_FIELDS(began, deadline, next_interval, next_cron_time, jitter, last_cron_time, last_run,
                last_success);
};

struct Jobs {
    std::map<NodeId, Job> by_node;
    std::set<std::pair<Time, NodeId>> deadlines;

    // What the two clocks showed at the last ClockSet. They run at the same rate until the next one.
    Time clock_set_at{};
    spec::WallTime clock_set_to;

    SUPD_FIELDS(by_node, deadlines, clock_set_at, clock_set_to);

    // When the engine next needs a JobTick.
    Time next_deadline() const { return deadlines.empty() ? never : deadlines.begin()->first; }

    // For a time that is not before the last ClockSet.
    spec::WallTime wall_time_at(Time time) const {
        return spec::WallTime{
            sum(std::max(time, clock_set_at) - clock_set_at, clock_set_to.time_since_epoch())};
    }

    // When a job is next to run, which may be in the past, or `never`.
    Time next_run(const Job& job) const {
        if (!job.next_cron_time) return after(job.next_interval, job.jitter);
        const spec::WallTime time{sum(job.next_cron_time->time_since_epoch(), job.jitter)};
        return after(clock_set_at, std::max(time, clock_set_to) - clock_set_to);
    }
};

}  // namespace supd::engine
