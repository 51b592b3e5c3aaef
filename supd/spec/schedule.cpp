#include "supd/spec/schedule.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace supd::spec {
namespace {

using std::chrono::local_days;
using std::chrono::local_seconds;
using std::chrono::sys_seconds;

// The longest wait is for a 29 February that falls on a given weekday.
constexpr std::chrono::days longest_search{41 * 366};

bool has_bit(uint64_t field, uint64_t value) { return ((field >> value) & 1U) != 0; }

bool matches_date(const CronTimes& times, local_days day) {
    const std::chrono::year_month_day date{day};
    const bool in_days = has_bit(times.days, unsigned{date.day()});
    const bool in_weekdays = has_bit(times.weekdays, std::chrono::weekday{day}.c_encoding());
    return has_bit(times.months, unsigned{date.month()}) &&
           (times.either_day ? in_days || in_weekdays : in_days && in_weekdays);
}

std::optional<local_seconds> first_match(const CronTimes& times, local_seconds from) {
    const local_days first_day = std::chrono::floor<std::chrono::days>(from);
    for (local_days day = first_day; day < first_day + longest_search; day += std::chrono::days{1}) {
        if (!matches_date(times, day)) continue;
        for (unsigned hour = 0; hour < 24; ++hour) {
            for (unsigned minute = 0; minute < 60 && has_bit(times.hours, hour); ++minute) {
                const local_seconds time = day + std::chrono::minutes{60 * hour + minute};
                if (has_bit(times.minutes, minute) && time >= from) return time;
            }
        }
    }
    return std::nullopt;
}

}  // namespace

// Goes through the periods that have one offset each, and looks for a match in the local times of each.
std::optional<WallTime> next_cron_time(const Schedule& schedule, WallTime after) {
    constexpr sys_seconds end_of_time = std::chrono::floor<std::chrono::seconds>(WallTime::max());
    const sys_seconds earliest = std::chrono::floor<std::chrono::seconds>(after) + 1s;
    sys_seconds begin{};
    std::chrono::seconds offset{};
    std::chrono::seconds earlier_offset{};
    for (auto next = schedule.offsets.begin();; ++next) {
        const bool is_last = next == schedule.offsets.end();
        const sys_seconds end = is_last ? end_of_time : sys_seconds{std::chrono::seconds{next->from}};
        if (earliest < end) {
            local_seconds from{std::max(earliest, begin).time_since_epoch() + offset};
            if (schedule.times.is_fixed) {
                const local_seconds reached{begin.time_since_epoch() + earlier_offset};
                from = earliest <= begin ? reached : std::max(from, reached);
            }
            const std::optional<local_seconds> match = first_match(schedule.times, from);
            if (!match) return std::nullopt;
            const sys_seconds time = std::max(sys_seconds{match->time_since_epoch() - offset}, begin);
            if (time < end) return time;
        }
        if (is_last) return std::nullopt;
        begin = end;
        earlier_offset = offset;
        offset = std::chrono::seconds{next->seconds};
    }
}

std::string describe(const Schedule& schedule) {
    if (!schedule.is_cron()) return "every " + format_duration(schedule.every);
    return schedule.timezone.empty() ? schedule.cron
                                     : fmt::format("{} in {}", schedule.cron, schedule.timezone);
}

}  // namespace supd::spec
