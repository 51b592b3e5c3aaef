#include "supd/report/status.hpp"

#include "job_report.hpp"
#include "link_lists.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"
#include "supd/engine/policy.hpp"
#include "supd/engine/query.hpp"
#include "supd/report/event.hpp"

namespace supd::report {
namespace {

using engine::Node;
using engine::NodeId;
using engine::Status;

bool has_exited_before(const Node& node) {
    return node.exit.reason != engine::ExitReason::none && !is_stopping(node);
}

std::string reason_of(const Node& node) {
    if (!has_exited_before(node)) return {};
    return is_up(node) ? describe_briefly(node.exit) : describe(node.exit);
}

void write_flag(JsonWriter& json, std::string_view name, bool is_set) {
    if (is_set) json.field(name, true);
}

class StatusWriter {
public:
    StatusWriter(const engine::State& state, NodeId top, Time now, const ProcessStatusOf& process_status_of,
                 bool brief)
        : state_(state),
          now_(now),
          process_status_of_(process_status_of),
          link_lists_(state, top),
          is_brief_(brief) {}

    void write(JsonWriter& json, NodeId id) {
        const Node& node = state_.nodes[id];
        const spec::Child& child = *node.spec;
        const bool is_supervisor = child.supervisor || child.is_supervisor_process();
        if (is_brief_ && !is_supervisor) return write_brief_worker(json, id, node);
        json.begin_object().field("name", node.name).field("type", is_supervisor ? "supervisor" : "worker");
        json.field("state", engine::status_of(node));
        json.field("pid", pid_of(node)).field("restarts", node.restarts);
        if (is_running(node)) json.field("uptime", now_ - node.since);
        write_details(json, id, node);
        if (child.supervisor) write_rules(json, id);
        if (is_supervisor) {
            json.key("children").begin_array();
            shared_fields_.clear();
            for (const NodeId each : engine::children_of(state_, id)) write(json, each);
            shared_fields_.clear();
            json.end_array();
        }
        json.end_object();
    }

private:
    std::optional<int> pid_of(const Node& node) const {
        const int pid = node.exit.unkillable ? engine::unkillable_run(state_, node.name)->pid : node.pid;
        return pid != 0 ? std::optional{pid} : std::nullopt;
    }

    // The time that a large `status` takes goes with its bytes, and this form has a fifth of them.
    void write_brief_worker(JsonWriter& json, NodeId id, const Node& node) {
        json.begin_array().value(node.name).value(pid_of(node)).value(node.restarts);
        json.value(is_running(node) ? std::optional{(now_ - node.since) / 1s} : std::nullopt);
        JsonWriter others;
        if (const Status status = engine::status_of(node); status != Status::running)
            others.field("state", status);
        write_details(others, id, node);
        if (others.text() != shared_fields_) {
            shared_fields_ = others.take();
            json.begin_object().raw(shared_fields_).end_object();
        }
        json.end_array();
    }

    void write_details(JsonWriter& json, NodeId id, const Node& node) const {
        const spec::Child& child = *node.spec;
        const ProcessStatus process = child.worker ? process_status_of_(id) : ProcessStatus{};
        write_past(json, node);
        write_job_fields(json, state_, id);
        write_policy(json, id, node);
        write_flag(json, "extra", state_.extra_instances.contains(id));
        write_flag(json, "outdated", engine::is_outdated(state_, id));
        if (!process.status_text.empty()) json.field("status_text", process.status_text);
        if (const engine::Ownership* ownership = engine::ownership_of(state_, id))
            json.field("owner", ownership->owner);
        if (!is_brief_) write_links(json, id);
        if (child.is_supervisor_process()) {
            json.field("file",
                       spec::for_instance(child.worker->exec_context.tree_file, engine::instance_id(node)));
            if (!process.socket.empty()) json.field("socket", process.socket);
        }
    }

    void write_past(JsonWriter& json, const Node& node) const {
        const bool has_reason = has_exited_before(node);
        if (has_reason)
            write_reason(json, reason_of(node), is_brief_ ? engine::ExitSummary{} : summary_of(node.exit));
        if (node.ended != spec::WallTime{} && !(is_brief_ && has_reason))
            json.field("ended", format_wall_time(node.ended));
        if (node.failed_starts > 0) json.field("failed_starts", node.failed_starts);
        if (is_down(node) && node.exit.reason == engine::ExitReason::not_run)
            json.field("spawn_error", spawn_error_of(node.exit));
        if (is_down(node) && now_ < node.pending_start.not_before)
            json.field("next_try", node.pending_start.not_before - now_);
        write_flag(json, "crash_loop", engine::is_crash_looping(node, now_));
    }

    void write_policy(JsonWriter& json, NodeId id, const Node& node) const {
        const spec::Child& child = *node.spec;
        if (child.restart != spec::Restart::permanent) json.field("restart", child.restart);
        write_flag(json, "stopped_by_hand",
                   !is_supervised(node) && !engine::is_leaving_with_owner(state_, id));
        write_flag(json, "added_by_hand", node.added_by_user);
        write_flag(json, "optional", child.optional);
        write_flag(json, "significant", child.significant);
    }

    void write_names(JsonWriter& json, std::string_view key, const std::vector<NodeId>& ids) const {
        if (ids.empty()) return;
        json.key(key).begin_array();
        for (const NodeId each : ids) json.value(state_.nodes[each].name);
        json.end_array();
    }

    void write_links(JsonWriter& json, NodeId id) const {
        const LinkLists::Lists lists = link_lists_.of(id);
        write_names(json, "links", lists.links);
        write_names(json, "monitors", lists.monitors);
        write_flag(json, "links_abridged", lists.is_abridged);
    }

    void write_rules(JsonWriter& json, NodeId id) const {
        const spec::Supervisor& rules = *state_.nodes[id].spec->supervisor;
        const engine::Budget budget = engine::budget_of(state_, id, now_);
        json.field("strategy", rules.strategy);
        json.field("intensity", budget.limit != spec::unlimited ? std::optional{budget.limit} : std::nullopt);
        json.field("period", rules.period).field("recent_restarts", budget.used);
        if (rules.is_pool()) json.field("instances", engine::wanted_instances(state_, id));
    }

    const engine::State& state_;
    Time now_;
    const ProcessStatusOf& process_status_of_;
    LinkLists link_lists_;
    bool is_brief_;
    std::string shared_fields_;  // those that the next brief worker has, unless it gives others
};

// Whether a child that is down is meant to be: it or a supervisor above it has finished, was stopped by hand,
// or has `autostart = false`.
bool is_down_on_purpose(const engine::State& state, NodeId id) {
    for (; id != engine::no_node; id = state.nodes[id].parent) {
        const Node& node = state.nodes[id];
        const Status status = engine::status_of(node);
        if (status == Status::done || !is_supervised(node)) return true;
        if (status != Status::stopped) return status == Status::running;
        if (!node.spec->autostart) return true;
    }
    return false;
}

// One job of many may fail without the service being unwell.
bool is_ending_job(const engine::State& state, NodeId id) {
    const Node& node = state.nodes[id];
    const Status status = engine::status_of(node);
    if (engine::is_leaving_with_owner(state, id)) return true;
    return engine::is_instance(state, id) && node.spec->restart == spec::Restart::temporary &&
           (status == Status::failed || status == Status::stopping);
}

// The moment between two runs is routine, but a wait for the new one to become ready is still a wait.
bool is_between_recycled_runs(const Node& node) {
    return engine::is_recycled(*node.spec, node.exit) && !node.exit.unkillable &&
           (node.state != engine::ChildState::starting ||
            node.spec->worker->ready.kind == spec::Ready::Kind::exec);
}

void find_problems(const engine::State& state, NodeId top, NodeId id, std::vector<NodeId>& problems) {
    const Node& node = state.nodes[id];
    if (node.spec->is_scheduled()) {
        if (id == top && (engine::status_of(node) == Status::failed || node.exit.unkillable))
            problems.push_back(id);
        return;
    }
    if (is_between_recycled_runs(node)) return;
    if (node.spec->optional || (is_down(node) && is_down_on_purpose(state, id))) return;
    if (engine::status_of(node) != Status::running) problems.push_back(id);
    if (is_down(node)) return;
    const bool is_named = id == top && id != engine::root_node;
    for (const NodeId child : engine::children_of(state, id)) {
        if (is_named || !is_ending_job(state, child)) find_problems(state, top, child, problems);
    }
}

}  // namespace

std::string status_json(const engine::State& state, NodeId top, Time now,
                        const ProcessStatusOf& process_status_of, bool brief) {
    JsonWriter json;
    StatusWriter{state, top, now, process_status_of, brief}.write(json, top);
    return json.take();
}

std::string health_json(const engine::State& state, std::span<const NodeId> tops) {
    std::vector<NodeId> problems;
    for (const NodeId top : tops) find_problems(state, top, top, problems);
    JsonWriter json;
    json.begin_object().field("healthy", problems.empty()).key("problems").begin_array();
    for (const NodeId id : problems) {
        const Node& node = state.nodes[id];
        json.begin_object().field("name", node.name).field("state", engine::status_of(node));
        write_reason(json, reason_of(node),
                     has_exited_before(node) ? summary_of(node.exit) : engine::ExitSummary{});
        json.end_object();
    }
    return json.end_array().end_object().take();
}

std::string status_line(const engine::State& state) {
    size_t running = 0;
    std::vector<NodeId> problems;
    engine::walk(state, engine::root_node, [&](NodeId id) {
        const Node& node = state.nodes[id];
        if (node.spec->worker && is_running(node)) ++running;
        if (is_shutting_down(state) && is_stopping(node)) problems.push_back(id);
    });
    if (!is_shutting_down(state)) find_problems(state, engine::root_node, engine::root_node, problems);
    // A supervisor that is starting or stopping only waits for a child, which is named instead.
    std::erase_if(problems,
                  [&](NodeId id) { return state.nodes[id].spec->supervisor && !is_down(state.nodes[id]); });

    std::string line =
        (is_shutting_down(state) ? "shutting down; " : "") + count_of(running, "worker") + " running";
    std::vector<std::string> clauses;
    clauses.reserve(problems.size());
    for (const NodeId id : problems)
        clauses.push_back(state.nodes[id].name + " " + engine::status_in_words(state.nodes[id]));
    constexpr size_t most_named = 3;
    return clauses.empty() ? line : line + "; " + list_in_words(clauses, "and", most_named);
}

}  // namespace supd::report
