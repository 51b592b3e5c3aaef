#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "supd/engine/actions.hpp"
#include "supd/engine/state.hpp"

// Questions about a State.
namespace supd::engine {

// Each ChildState is down, up or stopping.
inline bool is_down(const Node& node) {
    return node.state == ChildState::down || node.state == ChildState::exit_queued ||
           node.state == ChildState::finished_instance;
}
inline bool is_running(const Node& node) {
    return node.state == ChildState::running || node.state == ChildState::stop_announced;
}
inline bool is_up(const Node& node) { return node.state == ChildState::starting || is_running(node); }
inline bool is_stopping(const Node& node) {
    return node.state == ChildState::exiting || node.state == ChildState::stopping;
}

inline bool is_supervised(const Node& node) { return node.goal == Goal::supervised; }
inline bool has_pending_stop(const Node& node) { return node.pending_stop != ExitReason::none; }

inline bool is_shutting_down(const State& state) { return state.tree != TreeState::supervising; }
inline bool has_ended(const State& state) { return state.tree >= TreeState::ended; }

inline bool has_processes(const Foreground& foreground) {
    return foreground.state >= ForegroundState::running && foreground.state <= ForegroundState::sweeping;
}

// What users see of a child's state and goal.
using Status = request::ChildStatus;
Status status_of(const Node& node);

// What follows its name in a sentence: "is stopped", "has failed".
std::string status_in_words(const Node& node);

// "web stays down until `supctl start web`"
std::string stays_down_notice(const Node& node);
// What follows "until" in that.
std::string what_starts_it(const Node& node);

inline bool has_done_its_job(const Node& node) {
    return node.state == ChildState::finished_instance && node.was_ready;
}

// Whether its `start_retries` has `stay_down`, and allows no further try.
inline bool is_out_of_retries(const Node& node) {
    const spec::StartRetries retries = node.spec->start_retries();
    return retries.stays_down() && node.failed_starts > retries.count;
}

// Whether it is stopped when it enters the tree. What is in a pool starts with its instance.
bool begins_stopped(const Node& node);

// Whether `start` of a supervisor above it, which is running, starts this child or waits for it.
bool needs_reviving(const Node& node);

// The worker itself, or the one whose exit brought a supervisor down.
const std::string& failed_worker_of(const State& state, NodeId id);

NodeId find(const State& state, std::string_view name);

// The error suggests a name.
Result<NodeId> look_up(const State& state, std::string_view name);
Error no_such_child(const State& state, std::string_view name);

// The children that a Boot with these names leaves stopped: all but them, and those above and below them.
// A worker that begins stopped is among them unless it is named.
std::set<NodeId> left_out_by(const State& state, const std::vector<std::string>& only);

// The node, if `run` is the one that it has now.
const Node* node_of(const State& state, Run run);
inline Run run_of(const State& state, NodeId id) { return {id, state.nodes[id].serial}; }
Subject subject_of(const State& state, NodeId id);

bool runs_before_start(const State& state, Run run);
RunHook action_of(const std::string& name, const AfterExit& hook);

// Whether its main process has exited, and another member of its family may yet take over.
bool awaits_successor(const State& state, Run run);
bool is_looking_for_main(const State& state, Run run);
FindMain search_for_main(const State& state, NodeId id);

// The run of that name that KILL has not ended, if there is one. `node_of` no longer knows it.
const UnkillableRun* unkillable_run(const State& state, const std::string& name);

// Empty for a worker.
const std::vector<NodeId>& children_of(const State& state, NodeId id);

// By the tree file, or by `scale`.
uint32_t wanted_instances(const State& state, NodeId pool);
// Whether it is one of those, going by its number, and not one that `spawn` has added to them.
bool is_wanted_instance(const State& state, NodeId instance);
// How many `start` would add. One that has finished is not missing.
uint32_t missing_instances(const State& state, NodeId pool);

bool is_instance(const State& state, NodeId id);
// Whether it is an instance that still has the spec from before a rolling reload.
bool is_outdated(const State& state, NodeId id);
// Whether it is, or is part of, an extra instance whose first start a roll is waiting for. Its failure
// touches nothing else.
bool is_on_trial(const State& state, NodeId id);
bool is_within(const State& state, NodeId id, NodeId top);
// Their names, from the nearest up, without root. They place a child that has since left the tree.
std::vector<std::string> supervisors_above(const State& state, NodeId id);

// "@ID" for each pool above it.
std::string_view suffix_of(const Node& node);

// Those of the nearest instance at or above the node, or nothing outside a pool.
std::string_view instance_id(const Node& node);
std::vector<std::string> instance_args(const State& state, NodeId id);
// The variables of each instance that the child is in, from the outermost on.
std::vector<std::string> instance_env(const State& state, NodeId id);

// Whether `a` comes before `b` in the tree's start order, where a supervisor precedes its children.
bool starts_before(const State& state, NodeId a, NodeId b);

// Whether it, or a supervisor above it, is stopping or is queued to stop.
bool is_being_stopped(const State& state, NodeId id);

// Whether it has a schedule, and is to run at those times as things are now.
bool follows_schedule(const State& state, NodeId id);

struct Budget {
    uint32_t used = 0;
    uint32_t limit = 0;  // or spec::unlimited
};
Budget budget_of(const State& state, NodeId supervisor, Time now);

bool is_crash_looping(const Node& node, Time now);

// Whether it is starting or stopping, and has used a quarter of the time that it has for that. From then on,
// a slow reader of its output must not hold it up.
bool is_short_of_time(const State& state, NodeId id, Time now);

// A part of State::by_name, which is valid until a node is added or removed.
using NodeRange = std::span<const NodeId>;

// Those of the tree file, of `link`, and between an owner and its instances, which may be supervisors.
// Two linked pools have as many links as the product of their sizes. So `skips` is asked about each range of
// partners that a name in the tree file stands for, and can leave it out at no cost.
std::vector<NodeId> links_of(const State& state, NodeId id,
                             const std::function<bool(NodeRange)>& skips = nullptr);
std::vector<NodeId> monitors_on(const State& state, NodeId id);

// The nodes that `name`, as written in the tree file, means to the node `from`.
NodeRange resolve_name(const State& state, NodeId from, const std::string& name);

// Null unless `spawn` has given this instance an owner.
const Ownership* ownership_of(const State& state, NodeId instance);
inline bool is_owned(const State& state, NodeId instance) { return ownership_of(state, instance) != nullptr; }
// `no_node` after `unlink`, and once the owner's run has ended.
NodeId linked_owner_of(const State& state, NodeId instance);
// Whether the instance belongs to the latest run of that worker.
bool owns(const State& state, NodeId owner, NodeId instance);
bool is_linked_instance_of(const State& state, NodeId owner, NodeId instance);
// Oldest first. Those of a run that has ended are all stopping.
std::vector<NodeId> instances_owned_by(const State& state, NodeId owner);
// Whether it is down, and cannot start before the instances of the last run of its name have gone.
bool waits_for_owned_instances(const State& state, NodeId id);
// Whether its goal is its removal because of its owner, and not because of a command.
bool is_leaving_with_owner(const State& state, NodeId instance);

bool is_being_rolled(const State& state, NodeId pool);
// Whether the command has come to a pool that another command is rolling.
bool waits_for_earlier_roll(const State& state, RequestId request);

// Calls `visit(id)` for `top` and all below it, in start order.
template <typename Visit>
void walk(const State& state, NodeId top, const Visit& visit) {
    visit(top);
    for (const NodeId child : children_of(state, top)) walk(state, child, visit);
}

}  // namespace supd::engine
