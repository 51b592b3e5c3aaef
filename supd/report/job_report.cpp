#include "job_report.hpp"

#include <optional>

#include "supd/engine/policy.hpp"
#include "supd/engine/query.hpp"

namespace supd::report {
namespace {

struct RunTimes {
    std::optional<spec::WallTime> next_run;
    std::optional<spec::WallTime> last_run;
    std::optional<spec::WallTime> last_success;
};

RunTimes run_times_of(const engine::State& state, engine::NodeId id) {
    const auto found = state.jobs.by_node.find(id);
    if (found == state.jobs.by_node.end()) return {};
    const engine::Job& job = found->second;
    const Time next = follows_schedule(state, id) ? state.jobs.next_run(job) : never;
    return {next != never ? std::optional{state.jobs.wall_time_at(next)} : std::nullopt, job.last_run,
            job.last_success};
}

}  // namespace

void write_job_fields(JsonWriter& json, const engine::State& state, engine::NodeId id) {
    const spec::Child& child = *state.nodes[id].spec;
    if (!child.is_scheduled()) return;
    const auto write = [&](std::string_view name, std::optional<spec::WallTime> time) {
        if (time) json.field(name, format_wall_time(*time));
    };
    const RunTimes times = run_times_of(state, id);
    json.field("schedule", describe(*child.worker->schedule));
    write("next_run", times.next_run);
    write("last_run", times.last_run);
    write("last_success", times.last_success);
}

void describe_job(const engine::State& state, engine::NodeId id, Time now, std::vector<std::string>& lines) {
    const engine::Node& node = state.nodes[id];
    if (engine::is_recycled(*node.spec, node.exit))
        lines.emplace_back("It has recycle = true, so a normal exit is routine, and uses no restart.");
    if (!node.spec->is_scheduled()) return;
    const auto in_words = [present = state.jobs.wall_time_at(now)](spec::WallTime time) {
        const auto distance = std::chrono::round<std::chrono::seconds>(std::chrono::abs(time - present));
        return fmt::format("{}, {}{}{}", format_wall_time(time), time > present ? "in " : "",
                           format_duration(distance), time > present ? "" : " ago");
    };
    const auto [next_run, last_run, last_success] = run_times_of(state, id);
    const std::string schedule =
        fmt::format(R"(Its schedule is "{}")", describe(*node.spec->worker->schedule));
    lines.push_back(next_run ? fmt::format("{}, and its next run is at {}.", schedule, in_words(*next_run))
                    : is_supervised(node) ? schedule + ", and is suspended until its supervisor is running."
                                          : schedule + ", and is suspended.");
    if (!last_run) return;
    lines.push_back(fmt::format("Its last run began at {}.", in_words(*last_run)));
    lines.push_back(last_success ? fmt::format("Its last success was at {}.", in_words(*last_success))
                                 : "No run has succeeded since supd started.");
}

}  // namespace supd::report
