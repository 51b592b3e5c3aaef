// The engine works out each next time from a table of offsets. The reckoning here shares no code with that:
// it reads the local clock once a minute, as cron does.

#include <cstdlib>
#include <ctime>
#include <random>

#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

namespace {

constexpr time_t start_of_2027 = 1'798'761'600;
constexpr time_t one_day = 86'400;

std::string cron_file(const std::string& line, const std::string& zone) {
    return fmt::format("worker.job = {{ schedule = {{ cron = '{}', timezone = '{}' }} }}", line, zone);
}

engine::ClockSet clock_at(time_t time) { return {std::chrono::system_clock::from_time_t(time)}; }

class LocalClock {
public:
    explicit LocalClock(const char* zone) {
        ::setenv("TZ", zone, 1);
        ::tzset();
    }
    LocalClock(const LocalClock&) = delete;
    LocalClock& operator=(const LocalClock&) = delete;
    ~LocalClock() { ::unsetenv("TZ"); }

    // What it shows, as if that were UTC.
    time_t at(time_t time) const {
        std::tm shown{};
        return time + ::localtime_r(&time, &shown)->tm_gmtoff;
    }
};

// A field of a cron line, and the values that it stands for. It has none if it stands for all.
struct Choice {
    std::string text;
    std::set<int> values;

    bool has(int value) const { return values.empty() || values.contains(value); }
    bool has_star() const { return text.front() == '*'; }
};

struct CronCase {
    Choice minute, hour, day, weekday;

    std::string text() const {
        return fmt::format("{} {} {} * {}", minute.text, hour.text, day.text, weekday.text);
    }

    bool matches(time_t local) const {
        std::tm shown{};
        ::gmtime_r(&local, &shown);
        const bool on_day = day.has_star() || weekday.has_star()
                                ? day.has(shown.tm_mday) && weekday.has(shown.tm_wday)
                                : day.has(shown.tm_mday) || weekday.has(shown.tm_wday);
        return on_day && minute.has(shown.tm_min) && hour.has(shown.tm_hour);
    }
};

CronCase random_cron_case(std::mt19937& dice) {
    const auto pick = [&](const std::vector<Choice>& choices) { return choices[dice() % choices.size()]; };
    return {pick({{"0", {0}}, {"30", {30}}, {"15,45", {15, 45}}, {"59", {59}}, {"*/20", {0, 20, 40}}}),
            pick({{"0", {0}},
                  {"1", {1}},
                  {"2", {2}},
                  {"2", {2}},
                  {"1-3", {1, 2, 3}},
                  {"23", {23}},
                  {"*"},
                  {"*/12", {0, 12}},
                  {"2-20/9", {2, 11, 20}}}),
            pick({{"*"}, {"*"}, {"*"}, {"3,14,28", {3, 14, 28}}, {"*/9", {1, 10, 19, 28}}}),
            pick({{"*"}, {"*"}, {"7", {0}}, {"Sat-Sun", {6, 0}}, {"mon-fri", {1, 2, 3, 4, 5}}})};
}

// A fixed time runs when the clock first shows it or a later one. Any other runs whenever the clock shows it.
std::vector<time_t> reckoned_runs(const CronCase& line, const LocalClock& clock, time_t from, time_t to) {
    std::vector<time_t> runs;
    time_t latest_shown = clock.at(from);
    for (time_t time = from + 60; time <= to; time += 60) {
        bool is_newly_reached = false;
        while (latest_shown < clock.at(time)) is_newly_reached |= line.matches(latest_shown += 60);
        if (line.minute.has_star() || line.hour.has_star() ? line.matches(clock.at(time)) : is_newly_reached)
            runs.push_back(time);
    }
    return runs;
}

// The file is reloaded, and the schedule suspended and resumed, at random times on the way.
std::vector<time_t> runs_of_engine(const std::string& file, time_t from, time_t to, std::mt19937& dice) {
    std::vector<time_t> runs;
    const spec::ChildPtr root = tree_of(file).root;
    sim::World world{engine::Engine{root}.state(), Time{},
                     [](const engine::Node&) { return sim::Behaviour{.lifetime = 0s, .code = 0}; },
                     [&](const engine::Event& event, const std::vector<engine::Action>&) {
                         if (std::holds_alternative<engine::Spawned>(event))
                             runs.push_back(from + world.now().time_since_epoch() / 1s);
                     }};
    world.send(clock_at(from));
    world.send(engine::Boot{});
    const Time end{std::chrono::seconds{to - from}};
    for (engine::RequestId request = 0; world.now() < end;) {
        world.run_for(std::min<Duration>(end - world.now(), std::chrono::seconds{dice() % 7200}));
        world.send(engine::Command{++request, engine::ReloadTree{root}});
        if (dice() % 2 == 0) continue;
        world.send(engine::Command{++request, request::Stop{{"job"}}});
        world.send(engine::Command{++request, request::Start{{"root"}}});
    }
    return runs;
}

// It is midnight UTC, and each run takes a second.
struct AtMidnight : Simulation {
    explicit AtMidnight(const std::string& file) : Simulation{file} {
        always("job", {.lifetime = 1s, .code = 0});
        send(clock_at(start_of_2027));
        boot();
    }

    std::string set_clock(Duration since_midnight, Duration time) {
        return send(engine::ClockSet{clock_at(start_of_2027).time + since_midnight}, time);
    }
};

}  // namespace

TEST_CASE("cron lines run as an independent reckoning says, around each change of daylight saving time") {
    std::mt19937 dice{1};
    // They change by 30 minutes, by two hours, at midnight, and at a quarter to the hour.
    for (const char* zone : {"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Antarctica/Troll",
                             "America/Santiago", "Pacific/Chatham"}) {
        const LocalClock clock{zone};
        int changes = 0;
        for (time_t day = start_of_2027; day < start_of_2027 + 365 * one_day; day += one_day) {
            if (clock.at(day + one_day) - clock.at(day) == one_day) continue;
            ++changes;
            for (int count = 0; count < 25; ++count) {
                const CronCase line = random_cron_case(dice);
                INFO(line.text(), " in ", std::string{zone}, " around ", day);
                CHECK(runs_of_engine(cron_file(line.text(), zone), day - one_day, day + 2 * one_day, dice) ==
                      reckoned_runs(line, clock, day - one_day, day + 2 * one_day));
            }
        }
        CHECK(changes == 2);
    }
}

TEST_CASE("in Berlin, 02:30 runs at 03:00 on the day that lacks it, and once on the day that has two") {
    std::mt19937 dice{1};
    const auto runs_on = [&](time_t day) {
        return runs_of_engine(cron_file("30 2 * * *", "Europe/Berlin"), day, day + one_day - 3600, dice);
    };
    constexpr time_t march_28 = start_of_2027 + 86 * one_day;
    constexpr time_t october_31 = start_of_2027 + 303 * one_day;
    CHECK(runs_on(march_28) == std::vector{march_28 + 3600});
    CHECK(runs_on(october_31) == std::vector{october_31 + 1800});
}

TEST_CASE("a rare date is found years ahead") {
    CHECK(AtMidnight{cron_file("0 0 29 feb *", "UTC")}.wait(2000 * 24h) ==
          "[424d] start job, [1885d] start job");
}

TEST_CASE("times that a step forward or a suspend passes over run once") {
    for (const char* line : {"0 2,3,4,6 * * *", "0 */2 * * *"}) {
        AtMidnight sim{cron_file(line, "UTC")};
        CHECK(sim.set_clock(1h, 10min).empty());
        CHECK(sim.set_clock(5h, 90min) == "start job, [1h] start job");
        CHECK(sim.said("the clock has jumped forward by 3h50m"));
    }
}

TEST_CASE("a fixed time that a step back repeats runs once") {
    AtMidnight sim{cron_file("30 2 * * *", "UTC")};
    CHECK(sim.wait(3h) == "[2h30m] start job");
    CHECK(sim.set_clock(1h, 25h).empty());
    CHECK(sim.wait(1h) == "[30m] start job");
}

TEST_CASE("a step back brings a fixed time that has not run yet") {
    AtMidnight sim{cron_file("30 23 * * *", "UTC")};
    CHECK(sim.set_clock(-1h, 1h) == "[30m] start job");
}

TEST_CASE("a schedule does not wait for a clock that was a year ahead") {
    AtMidnight sim{cron_file("30 2 * * *", "UTC")};
    sim.wait(3h);
    CHECK(sim.set_clock(-365 * 24h, 3h) == "[2h30m] start job");
}

TEST_CASE("a line with a star follows a step back, but does not run twice for one minute") {
    AtMidnight sim{cron_file("*/10 * * * *", "UTC")};
    sim.wait(1h + 2s);
    CHECK(sim.set_clock(1h - 3s, 5min).empty());
    CHECK(sim.set_clock(5min, 20min) == "[5m] start job, [15m] start job");
}

TEST_CASE("every takes no notice of the wall clock") {
    AtMidnight sim{"worker.job = { schedule = { every = '1h' } }"};
    CHECK(sim.set_clock(100h, 30min).empty());
    CHECK(sim.set_clock(-100h, 1h) == "[30m] start job");
    CHECK(!sim.said("clock"));
}
