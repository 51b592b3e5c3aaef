#include "supd/report/why.hpp"

#include <algorithm>
#include <optional>

#include "job_report.hpp"
#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"

namespace supd::report {
namespace {

using engine::no_node;
using TextLines = std::vector<std::string>;

// The events of one cause, and the evidence of the crash among them.
struct Account {
    std::vector<HistoryEntry> events;
    uint64_t left_out = 0;  // after the first History::incident_half of them
    Crash crash;            // it has no name if there was none
};

struct Explanation {
    Account latest;
    std::optional<Account> last_crash;
};

Account account_of(const History& history, engine::Cause cause) {
    const Incident* incident = history.incident(cause);
    if (incident == nullptr) return {};
    Account account{incident->in_order(), incident->total - incident->kept.size()};
    const Crash* crash = history.last_crash(incident->failed_child);
    account.crash =
        crash != nullptr && crash->end.cause == cause
            ? *crash
            : Crash{.end = {.name = incident->failed_child}, .output = incident->failed_child_output};
    return account;
}

Account account_of(const History& history, const Crash& crash) {
    Account account = account_of(history, crash.end.cause);
    if (account.events.empty()) account.events.push_back({0, crash.time, crash.steady_time, crash.end});
    account.crash = crash;
    return account;
}

// When the boot or a command has gone well, what it did to other children explains nothing about this one.
void leave_out_others(const engine::State& state, engine::NodeId id, Account& account) {
    const auto involves_others = [](const HistoryEntry& entry) {
        return entry.event.failure || entry.event.kind == EventKind::restarting ||
               entry.event.kind == EventKind::auto_shutdown;
    };
    const engine::Node& node = state.nodes[id];
    const bool awaits_its_turn = is_down(node) && node.pending_start;
    if (awaits_its_turn || std::ranges::any_of(account.events, involves_others)) return;
    const auto is_of_another = [&](const HistoryEntry& entry) {
        return entry.event.kind != EventKind::commanded && id != engine::root_node &&
               !is_within(state, find(state, entry.event.name), id);
    };
    if (std::erase_if(account.events, is_of_another) > 0) account.left_out = 0;
}

// For a supervisor, these are the latest of any child below it.
Explanation explain(const engine::State& state, const History& history, engine::NodeId id) {
    engine::Cause cause = state.nodes[id].cause;
    const LastCrash* last = nullptr;
    engine::walk(state, id, [&](engine::NodeId below) {
        if (is_up(state.nodes[id])) cause = std::max(cause, state.nodes[below].cause);
        const auto found = history.crashes.find(state.nodes[below].name);
        if (found != history.crashes.end() && (last == nullptr || found->second.order > last->order))
            last = &found->second;
    });
    Explanation explanation{account_of(history, cause)};
    leave_out_others(state, id, explanation.latest);
    if (last == nullptr) return explanation;
    explanation.last_crash = account_of(history, last->crash);
    if (last->crash.end.cause == cause && explanation.latest.events.empty())
        explanation.latest = *explanation.last_crash;
    return explanation;
}

// A restart counts against the limit from the moment that it is decided on, and in `restarts` once it is
// made.
bool awaits_restart(const engine::Node& node) {
    const engine::PendingStart& start = node.pending_start;
    return is_down(node) && start.counts_as_restart && start.tries == 0 && node.serial != 0;
}

bool stays_down(const engine::State& state, const engine::Node& node) {
    const bool has_running_supervisor = node.parent != no_node && is_up(state.nodes[node.parent]);
    if (node.spec->is_scheduled()) return !is_supervised(node);
    return !is_supervised(node) || (status_of(node) == engine::Status::failed && has_running_supervisor);
}

std::string describe_state(const engine::State& state, const engine::Node& node, Time now) {
    std::string text = fmt::format("{} {}", node.name, status_in_words(node));
    if (node.pid != 0) text += fmt::format(" as pid {}", node.pid);
    if (is_running(node)) text += ", up for " + format_duration(now - node.since);
    if (awaits_restart(node)) {
        text += fmt::format(", and waits for automatic restart number {}", node.restarts + 1);
    } else if (node.restarts > 0) {
        text += ", after " + count_of(node.restarts, "automatic restart");
    }
    text += '.';
    if (is_down(node) && now < node.pending_start.not_before) {
        text += fmt::format(" Its next try is in {}.", format_duration(node.pending_start.not_before - now));
    }
    if (is_down(node)) text += fmt::format(" It {}.", describe(node.exit));
    if (status_of(node) == engine::Status::failed && is_out_of_retries(node))
        text += fmt::format(" Its start_retries are used up, after {}.",
                            count_of(node.failed_starts, "failed start"));
    if (begins_stopped(node) && !is_supervised(node) && node.serial == 0)
        text += " It has start_at_boot = false.";
    if (is_up(node) && node.exit.reason != engine::ExitReason::none)
        text += fmt::format(" Last time, it {}.", describe_briefly(node.exit));
    if (state.hooks.before_starts.contains(find(state, node.name))) text += " Its before_start is running.";
    if (state.hooks.after_exits.contains(node.name)) text += " Its after_exit is running.";
    if (node.exit.unkillable) text += " It cannot start again until it has exited.";
    if (stays_down(state, node) && !is_leaving_with_owner(state, find(state, node.name)))
        text += fmt::format(" It stays down until {}.", what_starts_it(node));
    return text;
}

void describe_ownership(const engine::State& state, engine::NodeId id, TextLines& lines) {
    if (const engine::Ownership* ownership = ownership_of(state, id)) {
        lines.push_back(is_leaving_with_owner(state, id)
                            ? fmt::format("It is being removed with its owner {}.", ownership->owner)
                            : fmt::format("It is {} its owner {}, and is removed when this run of {} ends.",
                                          ownership->is_linked ? "linked to" : "unlinked from",
                                          ownership->owner, ownership->owner));
    }
    std::vector<std::string> names;
    for (const engine::NodeId each : instances_owned_by(state, id)) names.push_back(state.nodes[each].name);
    if (names.empty()) return;
    lines.push_back(waits_for_owned_instances(state, id)
                        ? fmt::format("It cannot start before {}, which its last run owned, {} stopped.",
                                      list_in_words(names), names.size() == 1 ? "has" : "have")
                        : fmt::format("It owns {}.", list_in_words(names)));
}

Duration time_between(const HistoryEntry& first, const HistoryEntry& second) {
    if (first.steady_time == Time{}) return second.time - first.time;
    return second.steady_time - first.steady_time;
}

void describe_events(const Account& account, TextLines& lines) {
    if (account.events.empty()) return;
    const HistoryEntry& first = account.events.front();
    lines.push_back(fmt::format("What happened, from {} on:", format_wall_time(first.time)));
    for (size_t index = 0; index < account.events.size(); ++index) {
        if (index == History::incident_half && account.left_out > 0)
            lines.push_back(fmt::format("  ({} left out)", count_of(account.left_out, "step")));
        const HistoryEntry& each = account.events[index];
        lines.push_back(
            fmt::format("  {:+.3f}s  {}", seconds(time_between(first, each)), each.event.message));
    }
}

void describe_accounts(const Explanation& explanation, Time now, TextLines& lines) {
    const auto& [latest, last_crash] = explanation;
    describe_events(latest, lines);
    std::ranges::move(evidence_of(latest.crash), std::back_inserter(lines));
    if (!last_crash) return;
    const Crash& crash = last_crash->crash;
    const bool is_of_latest = !latest.events.empty() && latest.events.front().event.cause == crash.end.cause;
    if (is_of_latest && crash.end.name == latest.crash.end.name) return;
    if (!is_of_latest) {
        const auto age = std::chrono::floor<std::chrono::seconds>(now - crash.steady_time);
        const bool is_earlier = crash.end.cause >= History::first_earlier_cause;
        lines.push_back(fmt::format("The last crash of {} was {}.", crash.end.name,
                                    is_earlier ? "before supd last started" : format_duration(age) + " ago"));
        describe_events(*last_crash, lines);
    }
    std::ranges::move(evidence_of(crash), std::back_inserter(lines));
}

void describe_crash_loops(const engine::State& state, engine::NodeId id, Time now, TextLines& lines) {
    std::vector<std::string> looping;
    engine::walk(state, id, [&](engine::NodeId below) {
        if (is_crash_looping(state.nodes[below], now)) looping.push_back(state.nodes[below].name);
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

TextLines text_of(const engine::State& state, engine::NodeId id, const Explanation& explanation, Time now) {
    const engine::Node& node = state.nodes[id];
    TextLines lines{describe_state(state, node, now)};
    describe_job(state, id, now, lines);
    describe_ownership(state, id, lines);
    describe_accounts(explanation, now, lines);
    describe_crash_loops(state, id, now, lines);
    // What its supervisor would still put up with says nothing of a child that is not going to be restarted.
    if (!node.spec->is_scheduled() && (!is_down(node) || status_of(node) == engine::Status::restarting))
        describe_budgets(state, id, now, lines);
    for (std::string& line : lines) line = printable(line);
    return lines;
}

void write_events(JsonWriter& json, const Account& account) {
    json.key("events").begin_array();
    for (const HistoryEntry& each : account.events) write_event(json, each.time, each.event, each.order);
    json.end_array();
}

}  // namespace

std::string why_json(const engine::State& state, const History& history, engine::NodeId id, Time now) {
    const engine::Node& node = state.nodes[id];
    const Explanation explanation = explain(state, history, id);
    const auto& [latest, last_crash] = explanation;
    JsonWriter json;
    json.begin_object().field("name", node.name).field("state", engine::status_of(node));
    json.field("crash_loop", engine::is_crash_looping(node, now));
    write_job_fields(json, state, id);
    write_events(json, latest);
    json.field("output", (latest.crash.end.name.empty() && last_crash ? *last_crash : latest).crash.output);
    if (last_crash) {
        const Crash& crash = last_crash->crash;
        json.key("last_crash").begin_object().field("name", crash.end.name);
        json.field("time", format_wall_time(crash.time));
        write_reason(json, crash.end.reason, crash.end.summary());
        write_events(json, *last_crash);
        json.field("output", crash.output).end_object();
    }
    return json.field("text", text_of(state, id, explanation, now)).end_object().take();
}

std::vector<std::string> why_text(const engine::State& state, const History& history, const Event& event,
                                  Time now) {
    const engine::NodeId id = engine::find(state, event.name);
    if (id != no_node) return text_of(state, id, explain(state, history, id), now);
    TextLines lines{event.name + " has left the tree."};
    describe_accounts({account_of(history, event.cause)}, now, lines);
    for (std::string& line : lines) line = printable(line);
    return lines;
}

std::vector<std::string> evidence_of_root_failure(const engine::State& state, const History& history,
                                                  bool is_brief) {
    const engine::ExitReason reason = state.root_exit.reason;
    const Crash* crash = history.last_crash(failed_worker_of(state, engine::root_node));
    if (reason == engine::ExitReason::auto_shutdown || crash == nullptr ||
        crash->end.cause != state.nodes[engine::root_node].cause)
        return {};
    const engine::NodeId id = engine::find(state, crash->end.name);
    if (is_brief && id != engine::no_node && state.nodes[id].spec->worker && !crash->output.empty()) {
        const spec::ExecContext& exec = state.nodes[id].spec->worker->exec_context;
        if (exec.error_output.value_or(exec.output).kind == spec::Output::Kind::capture)
            return crash->advice.empty() ? std::vector<std::string>{} : std::vector{crash->advice};
    }
    if (!crash->output.empty() || crash->exit_code == 0 || reason != engine::ExitReason::gave_up)
        return evidence_of(*crash);
    return {fmt::format(
        "supd has no output of {} that would say why. To have it retried for ever, put it under a "
        R"(supervisor with intensity = "infinity".)",
        crash->end.name)};
}

}  // namespace supd::report
