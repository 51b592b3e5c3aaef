#include "helpers.hpp"
#include "supd/spec/diff.hpp"

namespace supd::config::test {
namespace {

spec::CronTimes times_of(const std::string& line) {
    const spec::Child child = child_named(tree_of(worker_with("schedule = '" + line + "'")), "w");
    return child.worker->schedule.value_or(spec::Schedule{}).times;
}

}  // namespace

TEST_CASE("cron lines that mean the same have the same times") {
    for (const auto& [line, plain] : std::vector<std::pair<std::string, std::string>>{
             {"@Daily", "0 0 * * *"},
             {"@hourly", "0 * * * *"},
             {"@weekly", "0 0 * * 7"},
             {" 05\t2  * JAN,december  fri-sun ", "5 2 * 1,12 0,5,6"},
             {"10/20 8-18/5 * * mon-wed", "10,30,50 8,13,18 * * 1,2,3"},
             {"0 0 * * 0-7", "0 0 * * 0-6"}}) {
        CHECK(times_of(line) == times_of(plain));
    }
}

TEST_CASE("a bad schedule gets the cause and the cure") {
    for (const auto& [value, words] : std::vector<std::pair<std::string, std::string>>{
             {"'5m'", R"(has 1 field, and a cron line has five)"},
             {"'0 0 2 * * *'", "has 6 fields"},
             {"'60 * * * *'", R"("60" is not a valid minute; write a number from 0 to 59)"},
             {"'0 0 0 * *'", "not a valid day of the month"},
             {"'0 0 * * fry'", R"(a name such as "sun")"},
             {"'1,,2 * * * *'", "not a valid minute"},
             {"'*/0 * * * *'", "must be from 1 to 60"},
             {"'*/90 * * * *'", R"(write schedule = { every = "90m" })"},
             {"'0 22-2 * * *'", R"(write it as two, "22-23,0-2")"},
             {"'0 0 30 feb *'", "never comes"},
             {"'@reboot'", R"(write ready = "exit")"},
             {"'@every 5m'", "for an interval"},
             {"true", "takes a cron line"},
             {"{}", "exactly one of the keys cron and every"},
             {"{ cron = '@daily', every = '1h' }", "exactly one of"},
             {"{ every = '0' }", R"("1ms" or more)"},
             {"{ every = '1h', timezone = 'UTC' }", "remove timezone"},
             {"{ cron = '@daily', tz = 'UTC' }", R"(did you mean "timezone"?)"},
             {"{ cron = '@daily', timezone = 'Europe/Berln' }", R"(did you mean "Europe/Berlin"?)"},
             {"{ cron = '@daily', timezone = 'UTC+2' }", "write a name such as"},
             {"{ cron = '@daily', timezone = 'Europe' }", "is not in /usr/share/zoneinfo"}}) {
        const Loaded loaded = parse(worker_with("schedule = " + value));
        check_one_error(loaded, words);
        check_says(loaded, "supd.toml:3:");
    }
}

TEST_CASE("keys that cannot go with a schedule or with recycle are refused") {
    for (const std::string key : {"restart = 'permanent'", "recycle = true", "keep_trying = true",
                                  "significant = true", "autostart = true"})
        check_refused(worker_with("schedule = '@daily'\n" + key), "; remove " + key.substr(0, key.find(' ')));
    check_refused(
        worker_with("schedule = '@daily'\n[supervisor.p]\nstrategy = 'simple_one_for_one'\nchildren = ['w']"),
        "move w out of the pool");
    check_refused(worker_with("recycle = true\nready = 'exit'"), "remove ready");
    check_refused(worker_with("max_runtime = 0"), R"("1ms" or more)");
    check_refused(worker_with("max_runtime = '1s'\nmin_uptime = '2s'"), "could never be ready");
}

TEST_CASE("keys that would not do what they say with a schedule get a warning") {
    check_says(parse(worker_with("schedule = '@daily'\nautostart = false")), "set enabled = false");
    check_says(parse(worker_with("schedule = { every = '1m', jitter = '1h' }")), "shorten jitter");
}

TEST_CASE("a schedule overrides those keys in [defaults]") {
    const spec::Child job =
        child_named(tree_of("defaults = { restart = 'permanent', recycle = true, min_uptime = '2s' }\n" +
                            worker_with("schedule = '@daily'")),
                    "w");
    CHECK(job.restart == spec::Restart::temporary);
    CHECK(!job.worker->recycle);
    CHECK(job.worker->min_uptime == Duration::zero());
}

TEST_CASE("a reload says that a scheduled worker changes from its next run on") {
    const std::vector<spec::Change> changes =
        spec::diff(*tree_of(worker_with("schedule = '@daily'")).root,
                   *tree_of(worker_with("schedule = '@daily'\nnice = 1")).root);
    REQUIRE(changes.size() == 1);
    CHECK(changes.front().text == "update w from its next run on: its nice changed");
}

}  // namespace supd::config::test
