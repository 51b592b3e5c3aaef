#include "supd/report/status.hpp"

#include <fmt/format.h>

#include "supd/engine/query.hpp"
#include "supd/report/json.hpp"

namespace supd::report {
namespace {

using engine::Node;
using engine::NodeId;
using engine::Status;

Status shown_status(const Node& node, const ProcessStatus& live) {
    const Status status = engine::status_of(node);
    return status == Status::running && live.says_it_stops ? Status::stopping : status;
}

bool has_ended_before(const Node& node) {
    return node.end.why != engine::ExitReason::none && node.phase != engine::Phase::stopping;
}

// A thousand nodes are written for one `status`, so this appends to one buffer and builds no document.
class StatusWriter {
public:
    StatusWriter(const engine::State& state, Time now, const ProcessStatusOf& process_status_of)
        : state_(state), now_(now), process_status_of_(process_status_of) {}

    void write(NodeId id) {
        const Node& node = state_.nodes[id];
        const spec::Child& child = *node.spec;
        const ProcessStatus live = child.worker ? process_status_of_(id) : ProcessStatus{};
        const bool is_supervisor = child.supervisor || child.is_supervisor_process();
        json.append(R"({"name":)").append(json_quote(node.name));
        field("type", is_supervisor ? R"("supervisor")" : R"("worker")");
        field("state", "\"");
        json.append(name_of(shown_status(node, live))).append("\"");
        field("pid", node.pid != 0 ? fmt::format_int(node.pid).c_str() : "null");
        field("restarts", fmt::format_int(node.restarts).c_str());
        write_past(node);
        write_policy(node);
        if (!live.status_text.empty()) field("status_text", json_quote(live.status_text));
        if (child.worker) write_ties(id);
        if (child.is_supervisor_process()) {
            field("file", json_quote(spec::for_instance(child.worker->exec_context.tree_file,
                                                        engine::instance_id(node))));
            if (!live.socket.empty()) field("socket", json_quote(live.socket));
        }
        if (child.supervisor) write_rules(id);
        if (is_supervisor) write_children(id);
        json += '}';
    }

    std::string json;

private:
    void field(std::string_view name, std::string_view value) {
        json.append(",\"").append(name).append("\":").append(value);
    }

    void flag(std::string_view name, bool is_set) {
        if (is_set) field(name, "true");
    }

    void time_field(std::string_view name, Duration time) {
        const auto milliseconds = time / 1ms;
        field(name, fmt::format("{}.{:03}", milliseconds / 1000, milliseconds % 1000));
    }

    void write_past(const Node& node) {
        if (node.phase == engine::Phase::running) time_field("uptime", now_ - node.since);
        if (has_ended_before(node)) field("reason", json_quote(describe(node.end)));
        if (node.phase == engine::Phase::down && now_ < node.not_before) {
            time_field("next_try", node.not_before - now_);
        }
        flag("crash_loop", engine::is_crash_looping(node, now_));
    }

    void write_policy(const Node& node) {
        const spec::Child& child = *node.spec;
        if (child.restart != spec::Restart::permanent) field("restart", json_quote(name_of(child.restart)));
        flag("stopped_by_hand", node.held);
        flag("added_by_hand", node.added);
        flag("optional", child.optional);
        flag("significant", child.significant);
    }

    void write_ties(NodeId id) {
        if (state_.ties.empty() && state_.user_links.empty()) return;
        const auto write_names = [&](std::string_view name, const std::vector<NodeId>& ids) {
            if (ids.empty()) return;
            field(name, json_array(ids, [&](NodeId each) { return json_quote(state_.nodes[each].name); }));
        };
        write_names("links", engine::links_of(state_, id));
        std::vector<NodeId> watched;
        for (const std::string& name : state_.nodes[id].spec->worker->monitors) {
            std::ranges::copy(engine::resolve_name(state_, id, name), std::back_inserter(watched));
        }
        write_names("monitors", watched);
    }

    void write_rules(NodeId id) {
        const spec::Supervisor& rules = *state_.nodes[id].spec->supervisor;
        const engine::Budget budget = engine::budget_of(state_, id, now_);
        field("strategy", json_quote(name_of(rules.strategy)));
        field("intensity", budget.limit == spec::unlimited ? "null" : std::to_string(budget.limit));
        time_field("period", rules.period);
        field("recent_restarts", std::to_string(budget.used));
    }

    void write_children(NodeId id) {
        field("children", "[");
        for (const NodeId child : engine::children_of(state_, id)) {
            if (json.back() != '[') json += ',';
            write(child);
        }
        json += ']';
    }

    const engine::State& state_;
    Time now_;
    const ProcessStatusOf& process_status_of_;
};

// Nothing is going to start it, and nothing went wrong: the nearest supervisor that runs wants it so.
bool rests_on_purpose(const engine::State& state, NodeId id) {
    for (; id != engine::no_node; id = state.nodes[id].parent) {
        const Node& node = state.nodes[id];
        const Status status = engine::status_of(node);
        if (status == Status::done || node.held) return true;
        if (status != Status::stopped) return status == Status::running;
        if (!node.spec->autostart) return true;
    }
    return false;
}

void find_problems(const engine::State& state, NodeId id, const ProcessStatusOf& process_status_of,
                   std::vector<std::string>& problems) {
    const Node& node = state.nodes[id];
    if (node.spec->optional) return;
    const Status status = shown_status(node, node.spec->worker ? process_status_of(id) : ProcessStatus{});
    if (node.phase == engine::Phase::down && rests_on_purpose(state, id)) return;
    if (status != Status::running) {
        problems.push_back(fmt::format(R"({{"name":{},"state":"{}","reason":{}}})", json_quote(node.name),
                                       name_of(status),
                                       json_quote(has_ended_before(node) ? describe(node.end) : "")));
    }
    if (node.phase == engine::Phase::down) return;
    for (const NodeId child : engine::children_of(state, id))
        find_problems(state, child, process_status_of, problems);
}

}  // namespace

std::string status_json(const engine::State& state, NodeId top, Time now,
                        const ProcessStatusOf& process_status_of) {
    StatusWriter writer{state, now, process_status_of};
    writer.write(top);
    return std::move(writer.json);
}

std::string health_json(const engine::State& state, std::span<const NodeId> tops,
                        const ProcessStatusOf& process_status_of) {
    std::vector<std::string> problems;
    for (const NodeId top : tops) find_problems(state, top, process_status_of, problems);
    return fmt::format(R"({{"healthy":{},"problems":[{}]}})", problems.empty(), join(problems, ","));
}

}  // namespace supd::report
