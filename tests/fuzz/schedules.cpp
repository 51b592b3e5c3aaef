// Cron lines and time zones, compared with a clock that the C library reads minute by minute.

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <optional>

#include "../../supd/config/cron_line.hpp"
#include "../../supd/config/time_zone.hpp"
#include "promises.hpp"
#include "supd/base/text.hpp"
#include "takers.hpp"

namespace supd::fuzz {
namespace {

constexpr time_t minute = 60;
constexpr time_t day = 86'400;
constexpr time_t reckoned_time = 2 * day;
constexpr time_t year_2021 = 1'609'459'200;
constexpr time_t year_2099 = 4'070'908'800;

class ZoneInUse {
public:
    explicit ZoneInUse(const std::string& name) {
        if (const char* zone = std::getenv("TZ")) earlier_ = zone;
        ::setenv("TZ", (":" + name).c_str(), 1);
        ::tzset();
    }
    ~ZoneInUse() {
        earlier_ ? ::setenv("TZ", earlier_->c_str(), 1) : ::unsetenv("TZ");
        ::tzset();
    }

private:
    std::optional<std::string> earlier_;
};

time_t clock_reading(time_t time) {
    std::tm local{};
    ::localtime_r(&time, &local);
    return time + local.tm_gmtoff;
}

bool names_reading(const spec::CronTimes& times, time_t reading) {
    std::tm parts{};
    ::gmtime_r(&reading, &parts);
    const auto has = [](uint64_t field, int value) { return (field >> value & 1U) != 0; };
    const bool on_day = has(times.days, parts.tm_mday);
    const bool on_weekday = has(times.weekdays, parts.tm_wday);
    return has(times.minutes, parts.tm_min) && has(times.hours, parts.tm_hour) &&
           has(times.months, parts.tm_mon + 1) &&
           (times.either_day ? on_day || on_weekday : on_day && on_weekday);
}

// A fixed time comes when the clock first reaches or passes it. Any other comes whenever the clock shows it.
std::optional<time_t> reckoned_run(const spec::CronTimes& times, time_t after, time_t until) {
    time_t time = after / minute * minute - day / 4;
    for (time_t reached = clock_reading(time); time <= until; time += minute) {
        const time_t reading = clock_reading(time);
        bool is_due = !times.is_fixed && names_reading(times, reading);
        while (times.is_fixed && reached < reading) is_due |= names_reading(times, reached += minute);
        if (is_due && time > after) return time;
    }
    return std::nullopt;
}

void check_fields(const spec::CronTimes& times) {
    std::vector<std::string> fields;
    for (const uint64_t bits : {times.minutes, times.hours, times.days, times.months, times.weekdays}) {
        std::vector<std::string> values;
        for (int value = 0; value < 64; ++value) {
            if ((bits >> value & 1U) != 0) values.push_back(std::to_string(value));
        }
        fields.push_back(join(values, ","));
    }
    const std::string listed = join(fields, " ");
    Result<spec::CronTimes> again = config::parse_cron_line(listed);
    promise(again, "each field has values, and all are within its range");
    again->either_day = times.either_day;
    again->is_fixed = times.is_fixed;
    promise(*again == times, "a line is the same with its values listed", listed);
}

}  // namespace

// Four lines: the cron line, the zone, the number of one of its changes, and a number of seconds before that.
bool take_cron(std::string_view input) {
    if (has_nul(input)) return false;
    // The tree file's report makes these errors safe for a terminal.
    const Result<spec::CronTimes> times = config::parse_cron_line(take_until(input, '\n'));
    if (!times) return refused(printable(times.error().message));
    check_fields(*times);
    const std::string zone{take_until(input, '\n')};
    // The zones below "right" count leap seconds, which the clock that supd reads does not.
    if (zone.empty() || zone.find("right/") != std::string::npos) return true;
    const auto offsets = config::offsets_of_zone(zone);
    if (!offsets) return refused(printable(offsets.error().message));

    const uint32_t change = number_in(take_until(input, '\n'));
    const time_t changes_at = offsets->size() > 1 ? offsets->at(change % offsets->size()).from : year_2099;
    const time_t after =
        std::clamp(changes_at + day / 8 - number_in(take_until(input, '\n')), year_2021, year_2099);
    const auto next =
        spec::next_cron_time({.times = *times, .offsets = *offsets}, spec::WallTime{1s * after});
    promise(next.has_value() || !times->is_fixed, "a valid fixed time comes again");
    const time_t run = next ? spec::WallTime::clock::to_time_t(*next) : 0;

    const ZoneInUse in_use{zone};
    const std::optional<time_t> first = reckoned_run(*times, after, after + reckoned_time);
    const std::string detail = fmt::format("after {}: {}, and not {}", after, run, first.value_or(0));
    promise(first ? run == *first : !next || run > after + reckoned_time, "no run is early or missed",
            detail);
    if (next && !first && run < year_2099)
        promise(reckoned_run(*times, run - 1, run) == run, "a distant run is at one of its times", detail);
    return true;
}

}  // namespace supd::fuzz
