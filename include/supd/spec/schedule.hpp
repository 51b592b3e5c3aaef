#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "supd/base/fields.hpp"
#include "supd/base/time.hpp"

// When a scheduled worker runs.
namespace supd::spec {

using WallTime = std::chrono::system_clock::time_point;

// The local times that a cron line names. Bit N of a field stands for the value N, and Sunday is 0.
struct CronTimes {
    uint64_t minutes = 0;
    uint64_t hours = 0;
    uint64_t days = 0;
    uint64_t months = 0;
    uint64_t weekdays = 0;
    bool either_day = false;  // a date needs only to be in `days` or in `weekdays`
    bool is_fixed = false;    // neither its minute nor its hour begins with "*"

    SUPD_FIELDS(minutes, hours, days, months, weekdays, either_day, is_fixed);
    bool operator==(const CronTimes&) const = default;
};

// From this Unix time on, local time is this many seconds ahead of UTC.
struct UtcOffset {
    uint32_t from = 0;
    int32_t seconds = 0;

    SUPD_FIELDS(from, seconds);
    bool operator==(const UtcOffset&) const = default;
};

// Has either a `cron` line or `every`.
struct Schedule {
    std::string cron;
    Duration every = forever;
    std::string timezone;  // empty for the machine's
    Duration jitter{};

    // Worked out from `cron` and `timezone` when the tree file is read, since the engine reads no file.
    CronTimes times;
    std::vector<UtcOffset> offsets;  // in order; UTC holds before the first

    SUPD_FIELDS(cron, every, timezone, jitter, times, offsets);
    bool is_cron() const { return !cron.empty(); }
    bool operator==(const Schedule&) const = default;
};

// The first time of a cron schedule that is later than `after`, if it has one. When the offset from UTC
// changes, a fixed time that is skipped comes at that change, and one that is repeated counts the first time.
std::optional<WallTime> next_cron_time(const Schedule& schedule, WallTime after);

// "30 2 * * * in Europe/Berlin", "every 5m"
std::string describe(const Schedule& schedule);

}  // namespace supd::spec
