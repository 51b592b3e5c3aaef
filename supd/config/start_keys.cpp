#include "start_keys.hpp"

#include <array>

namespace supd::config {
namespace {

constexpr Key<spec::StartRetries> start_retries_keys[] = {
    {"count", "How many further tries there are. Default: 0.", "3", schema::count_or_infinity,
     [](const Value& v, spec::StartRetries& retries) { retries.count = v.count_or_infinity(); }},
    {"step", "The n-th retry waits n times this long. Default: the supervisor's backoff.", "'1s'",
     schema::duration, [](const Value& v, spec::StartRetries& retries) { retries.step = v.duration(); }},
    {"then", R"(With "stay_down", its supervisor goes on without it after the last try. Default: "fail".)",
     "'stay_down'", schema::one_of<spec::AfterRetries>,
     [](const Value& v, spec::StartRetries& retries) { retries.then = v.choice<spec::AfterRetries>(); }},
};

constexpr std::array<std::string_view, 1> parallel_keywords{"start"};

}  // namespace

spec::StartRetries read_start_retries(const Value& value) {
    spec::StartRetries retries;
    if (value.is(TomlNode::Type::table)) {
        read_table(value, start_retries_keys, retries);
    } else {
        retries.count = value.count_or_infinity();
    }
    return retries;
}

schema::Type start_retries_schema() {
    return schema::either(schema::count_or_infinity(), table_schema(start_retries_keys));
}

spec::Parallel read_parallel(const Value& value) {
    if (value.is_word(parallel_keywords.front())) return spec::Parallel::start;
    const std::optional<bool> is_parallel = value.as_boolean();
    if (!is_parallel) value.expected(R"(true or false, without quotes, or "start")");
    return *is_parallel ? spec::Parallel::always : spec::Parallel::never;
}

schema::Type parallel_schema() {
    return schema::either(schema::boolean(), schema::keywords(parallel_keywords));
}

void settle_start_keys(const TomlNode& table, ParsedChild& parsed, Diagnostics& diagnostics) {
    spec::Worker& worker = parsed.worker;
    if (!worker.start_retries.stays_down()) return;
    if (parsed.child.significant) {
        diagnostics.error(
            table.position_of(table.find("significant") ? "significant" : "start_retries"),
            fmt::format(
                R"({} is significant, but with then = "stay_down" its supervisor would run on after it has failed to start; remove one of the two)",
                parsed.child.name));
    }
    if (worker.keep_trying && table.find("keep_trying")) {
        diagnostics.error(
            table.position_of("keep_trying"),
            fmt::format(
                R"({} cannot both keep trying and stay down; remove keep_trying, or then = "stay_down")",
                parsed.child.name));
    }
    worker.keep_trying = false;  // it may come from [defaults], or from --dev
}

}  // namespace supd::config
