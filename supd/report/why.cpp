#include "supd/report/why.hpp"

#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"

namespace supd::report {
namespace {

using engine::no_node;
using TextLines = std::vector<std::string>;

// For a supervisor that is up, this is the latest incident of any child below it.
const Incident& incident_of(const engine::State& state, const History& history, engine::NodeId id) {
    engine::Cause cause = state.nodes[id].cause;
    if (engine::is_up(state.nodes[id])) {
        engine::walk(state, id,
                     [&](engine::NodeId below) { cause = std::max(cause, state.nodes[below].cause); });
    }
    static const Incident forgotten;
    const auto found = history.incidents.find(cause);
    return found == history.incidents.end() ? forgotten : found->second;
}

std::string describe_state(const engine::Node& node, Time now) {
    const engine::Status status = engine::status_of(node);
    std::string text =
        fmt::format("{} {} {}", node.name, status == engine::Status::failed ? "has" : "is", name_of(status));
    if (node.pid != 0) text += fmt::format(" as pid {}", node.pid);
    if (is_running(node)) text += ", up for " + format_duration(now - node.since);
    if (node.restarts > 0) text += ", after " + count_of(node.restarts, "automatic restart");
    text += '.';
    if (is_down(node) && now < node.pending_start.not_before) {
        text += fmt::format(" Its next try is in {}.", format_duration(node.pending_start.not_before - now));
    }
    if (is_down(node) || (engine::is_up(node) && node.exit.reason != engine::ExitReason::none)) {
        text += fmt::format(" {} {}.", is_down(node) ? "It" : "Last time, it", describe(node.exit));
    }
    if (node.exit.unkillable) text += " It cannot start again until it has exited.";
    if (!is_supervised(node)) text += fmt::format(" It stays down until `supctl start {}`.", node.name);
    return text;
}

void describe_incident(const Incident& incident, TextLines& lines) {
    const std::vector<HistoryEntry> events = incident.in_order();
    if (events.empty()) return;
    const WallTime began = events.front().time;
    lines.push_back(fmt::format("What happened, from {} on:", format_wall_time(began)));
    for (size_t index = 0; index < events.size(); ++index) {
        if (index == History::incident_half && incident.total > events.size()) {
            lines.push_back(fmt::format("  ({} left out)", count_of(incident.total - events.size(), "step")));
        }
        const HistoryEntry& each = events[index];
        lines.push_back(fmt::format("  {:+.3f}s  {}", seconds(each.time - began), each.event.message));
    }
    if (incident.failed_child_output.empty()) return;
    lines.push_back(fmt::format("The last output of {}:", incident.failed_child));
    for (const std::string& line : incident.failed_child_output) lines.push_back("  " + line);
}

void describe_crash_loops(const engine::State& state, engine::NodeId id, Time now, TextLines& lines) {
    std::vector<std::string> looping;
    engine::walk(state, id, [&](engine::NodeId below) {
        const engine::Node& node = state.nodes[below];
        if (!engine::is_crash_looping(node, now)) return;
        looping.push_back(
            fmt::format("{} (restarted {} times in a row)", node.name, node.crash_loop_restarts));
    });
    if (looping.empty()) return;
    lines.push_back(
        fmt::format("{} {} in a crash loop.", list_in_words(looping), looping.size() == 1 ? "is" : "are"));
}

std::string budget_sentence(const engine::State& state, engine::NodeId id, engine::Budget budget) {
    const engine::Node& node = state.nodes[id];
    if (budget.limit == spec::unlimited) return fmt::format("{} never gives up.", node.name);
    const uint32_t left = budget.limit - std::min(budget.used, budget.limit);
    return fmt::format("{} has used {} of its {} within {}; {}.", node.name, budget.used,
                       count_of(budget.limit, "restart"), format_duration(node.spec->supervisor->period),
                       left == 0 ? "at the next crash it gives up" : fmt::format("{} left", left));
}

// Shows the restart budget of the nearest supervisor, and of each above or below it that has used a restart.
void describe_budgets(const engine::State& state, engine::NodeId id, Time now, TextLines& lines) {
    const engine::NodeId nearest = state.nodes[id].spec->supervisor ? id : state.nodes[id].parent;
    const auto add = [&](engine::NodeId each) {
        if (!state.nodes[each].spec->supervisor || !engine::is_up(state.nodes[each])) return;
        const engine::Budget budget = engine::budget_of(state, each, now);
        if (each == nearest || budget.used > 0) lines.push_back(budget_sentence(state, each, budget));
    };
    engine::walk(state, id, add);
    for (id = state.nodes[id].parent; id != no_node; id = state.nodes[id].parent) add(id);
}

}  // namespace

std::vector<std::string> why_text(const engine::State& state, const History& history, engine::NodeId id,
                                  Time now) {
    TextLines lines{describe_state(state.nodes[id], now)};
    describe_incident(incident_of(state, history, id), lines);
    describe_crash_loops(state, id, now, lines);
    describe_budgets(state, id, now, lines);
    for (std::string& line : lines) line = printable(line);
    return lines;
}

std::string why_json(const engine::State& state, const History& history, engine::NodeId id, Time now) {
    const engine::Node& node = state.nodes[id];
    const Incident& incident = incident_of(state, history, id);
    JsonWriter json;
    json.begin_object().field("name", node.name).field("state", engine::status_of(node));
    json.field("crash_loop", engine::is_crash_looping(node, now)).key("events").begin_array();
    for (const HistoryEntry& each : incident.in_order()) write_event(json, each.time, each.event);
    json.end_array().field("output", incident.failed_child_output);
    return json.field("text", why_text(state, history, id, now)).end_object().take();
}

}  // namespace supd::report
