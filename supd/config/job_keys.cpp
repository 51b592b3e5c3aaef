#include "job_keys.hpp"

#include "cron_line.hpp"
#include "time_zone.hpp"

namespace supd::config {
namespace {

void read_cron(const Value& value, spec::Schedule& schedule) {
    constexpr std::string_view what = R"(a cron line such as "30 2 * * *")";
    schedule.cron = trim(value.text_without_instance(what));
    schedule.times = value.unwrap(parse_cron_line(schedule.cron));
}

constexpr Key<spec::Schedule> schedule_keys[] = {
    {"cron",
     R"(A cron line of five fields, or a word such as "@daily".)",
     {"'30 2 * * mon-fri'", "cron = '@daily'"},
     schema::text,
     read_cron},
    {"every",
     "The time from one start to the next.",
     {"'5m'", "every = '1h'"},
     schema::duration,
     [](const Value& v, spec::Schedule& schedule) { schedule.every = v.positive_duration(); }},
    {"timezone",
     "The time zone of the cron line. Default: the machine's.",
     {"'Europe/Berlin'", "cron = '@daily'"},
     schema::text,
     [](const Value& v, spec::Schedule& schedule) {
         schedule.timezone = v.text_without_instance(R"(a name such as "Europe/Berlin")");
         schedule.offsets = v.unwrap(offsets_of_zone(schedule.timezone));
     }},
    {"jitter",
     "Each run is put off by a random time of up to this much.",
     {"'10m'", "cron = '@daily'"},
     schema::duration,
     [](const Value& v, spec::Schedule& schedule) { schedule.jitter = v.duration(); }},
};

void settle_scheduled_worker(const TomlNode& table, ParsedChild& parsed, Diagnostics& diagnostics) {
    spec::Child& child = parsed.child;
    const auto refuse = [&](std::string_view key, bool is_set, std::string_view because) {
        if (!is_set || !table.find(key) || !parsed.has(key)) return;
        diagnostics.error(table.position_of(key),
                          fmt::format("{} has a schedule, so {}; remove {}", child.name, because, key));
    };
    constexpr std::string_view only_at_its_times = "it starts again only at its next time";
    refuse("restart", child.restart == spec::Restart::permanent, only_at_its_times);
    refuse("recycle", parsed.worker.recycle, only_at_its_times);
    refuse("keep_trying", parsed.worker.keep_trying, only_at_its_times);
    refuse("watch", !parsed.worker.watch.empty(), only_at_its_times);
    refuse("significant", child.significant, "the end of a run cannot shut its supervisor down");
    refuse("autostart", child.autostart, "it does not start with its supervisor");
    if (table.find("restart") && child.restart == spec::Restart::transient) {
        diagnostics.warning(
            table.position_of("restart"),
            fmt::format(
                R"({} has a schedule, so a failed run is not restarted; remove restart, and for retries set ready = "exit" and start_retries)",
                child.name));
    }
    if (table.find("autostart") && !child.autostart) {
        diagnostics.warning(table.position_of("autostart"),
                            fmt::format("{} runs at its scheduled times even with autostart = false; remove "
                                        "autostart, and to switch it off set enabled = false",
                                        child.name));
    }
    const std::optional<spec::Schedule>& schedule = parsed.worker.schedule;
    if (schedule && !schedule->is_cron() && schedule->jitter > schedule->every) {
        diagnostics.warning(table.position_of("schedule"),
                            fmt::format("the jitter of {} is longer than its every, so some runs would be "
                                        "left out; shorten jitter",
                                        child.name));
    }
    // One from [defaults] is meant for servers, and would fail each run that is quicker.
    if (!table.find("min_uptime")) parsed.worker.min_uptime = {};
    child.restart = spec::Restart::temporary;
    child.autostart = child.significant = parsed.worker.recycle = parsed.worker.keep_trying = false;
    parsed.worker.watch.clear();
}

void check_max_runtime(const TomlNode& table, const ParsedChild& parsed, Diagnostics& diagnostics) {
    const spec::Worker& worker = parsed.worker;
    if (worker.max_runtime == forever || worker.max_runtime > worker.min_uptime) return;
    diagnostics.error(
        table.position_of(table.find("max_runtime") ? "max_runtime" : "min_uptime"),
        fmt::format("{} could never be ready, as its max_runtime of {} stops it within its min_uptime of {}; "
                    "raise max_runtime, or lower min_uptime",
                    parsed.child.name, format_duration(worker.max_runtime),
                    format_duration(worker.min_uptime)));
}

}  // namespace

spec::Schedule read_schedule(const Value& value) {
    spec::Schedule schedule;
    if (!value.is(TomlNode::Type::table)) {
        read_cron(value, schedule);
    } else if (!read_table(value, schedule_keys, schedule)) {
        return schedule;
    } else if (schedule.is_cron() == (schedule.every != forever)) {
        value.refuse("schedule needs exactly one of the keys cron and every");
    } else if (!schedule.is_cron() && !schedule.timezone.empty()) {
        value.refuse("every counts from the start, in no time zone; remove timezone, or use cron");
    }
    if (schedule.is_cron() && schedule.timezone.empty()) schedule.offsets = value.unwrap(offsets_of_zone(""));
    return schedule;
}

schema::Type schedule_schema() { return schema::either(schema::text(), table_schema(schedule_keys)); }

void settle_job_keys(const TomlNode& table, ParsedChild& parsed, Diagnostics& diagnostics) {
    spec::Worker& worker = parsed.worker;
    if (worker.schedule) settle_scheduled_worker(table, parsed, diagnostics);
    check_max_runtime(table, parsed, diagnostics);
    if (!worker.recycle) return;
    if (worker.ready.kind == spec::Ready::Kind::exit) {
        if (!table.find("recycle")) {
            worker.recycle = false;
            return;
        }
        diagnostics.error(
            table.position_of("recycle"),
            fmt::format(
                R"({} has ready = "exit", so with recycle it would be starting for ever; remove ready, or use a schedule)",
                parsed.child.name));
    } else if (parsed.child.significant && parsed.child.restart == spec::Restart::transient) {
        diagnostics.error(
            table.position_of("significant"),
            fmt::format(
                "{} is significant, but with recycle it starts again however it ends; remove one of the two",
                parsed.child.name));
    }
}

}  // namespace supd::config
