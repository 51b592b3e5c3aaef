#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "supd/engine/events.hpp"
#include "supd/engine/job_state.hpp"
#include "supd/engine/owner_state.hpp"

// The engine's whole state, as plain data that can be copied, saved and shown.
//
// For each child it keeps what is so (`state`) apart from what is wanted (`goal`, `pending_stop` and
// `pending_start`). A restart strategy changes only what is wanted, for a range of children. Their
// supervisor then works through its queues of stops and starts in order. So a second crash in the middle of
// a restart just adds to those queues. docs/architecture.md has the diagram of the states.
namespace supd::engine {

SUPD_ENUM(ChildState,
          down,               // it has no process, or no children that have one
          exit_queued,        // down, and its busy supervisor has not yet dealt with the exit
          finished_instance,  // down, and only still listed by its pool
          starting,           // spawned, or about to be, and not ready yet
          running,
          stop_announced,  // running, but it has sent STOPPING=1
          exiting,         // on its way down by itself or for a fault, which its supervisor will act on
          stopping);       // on its way down on request, which is no crash

// What users have asked for. Only a command changes it, or the end of an instance's owner.
SUPD_ENUM(Goal,
          supervised,       // it runs as its spec and its supervisor say
          stopped_by_user,  // nothing starts it, until a command does
          remove_when_down);

// Why a child is to start, which decides what a failed start means.
SUPD_ENUM(StartReason, none,
          first,     // its supervisor is starting, and fails with it
          restart,   // the failure counts against the restart limit, and the start is tried again
          command);  // the failure is reported to the caller

// It lasts from the decision to start a child until the child is ready.
struct PendingStart {
    Time not_before{};   // the end of its backoff
    uint32_t tries = 0;  // that have failed, and were allowed by `start_retries` or `keep_trying`
    StartReason reason = StartReason::none;
    bool in_order = false;           // it waits in its supervisor's `to_start`
    bool counts_as_restart = false;  // also true of a first start below a restarted supervisor

    explicit operator bool() const { return reason != StartReason::none; }
};

// A worker or a supervisor.
struct Node {
    spec::ChildPtr spec;  // null in a free slot
    std::string name;     // the spec's, then "@ID" for each pool above it
    NodeId parent = no_node;
    uint32_t rank = 0;  // rises along its siblings

    // What is so.
    ExitInfo exit;          // of its last run, or of this one once it is on its way down
    Time since{};           // when it last came down, began to start, became ready or began to stop
    Time deadline = never;  // of whatever its state waits for
    spec::WallTime ended;   // when its last run ended; the epoch if it has had none
    uint32_t serial = 0;
    int pid = 0;
    Cause cause = 0;
    uint32_t restarts = 0;
    uint32_t failed_starts = 0;        // tries in a row that ended before it was ready
    uint16_t backoff_restarts = 0;     // since it last stayed up for its supervisor's `period`
    uint16_t crash_loop_restarts = 0;  // since it last stayed up for five minutes; finds slow crash loops
    ChildState state = ChildState::down;
    bool was_ready = false;      // in its latest run
    bool added_by_user = false;  // by `add`, `spawn` or `scale`

    // What is wanted.
    Goal goal = Goal::supervised;
    bool awaits_reload = false;  // it is kept down until a reload has replaced its spec
    ExitReason pending_stop = ExitReason::none;
    PendingStart pending_start;
};
static_assert(sizeof(Node) <= 168,
              "three fit in a block of the deque, and two would take a tenth more memory");

struct QueuedExit {
    NodeId child = no_node;
    Time at{};
    bool restart = false;  // else it is the exit of a significant child
    SUPD_FIELDS(child, at, restart);
};

// What a supervisor has beyond its Node.
struct Supervision {
    std::vector<NodeId> children;
    std::map<uint32_t, NodeId> to_stop;   // by rank; the last goes first
    std::map<uint32_t, NodeId> to_start;  // by rank; the first goes first, once `to_stop` is empty
    std::vector<QueuedExit> exits;        // that came while it was busy
    std::deque<Time> restarts;            // within `period`
    std::vector<NodeId> finished_instances;
    uint32_t active = 0;        // children that are not down
    uint32_t first_starts = 0;  // children with StartReason::first
    uint32_t next_rank = 0;
    uint32_t last_id = 0;               // the last number that it gave to an instance
    ExitInfo first_failure;             // among its significant children, with the child's name in `detail`
    std::string failed_worker;          // at any depth, whose exit made it give up or fail to start
    std::optional<uint32_t> scaled_to;  // by `scale`, in place of a pool's `instances`
    uint32_t unlisted_jobs = 0;  // instances of that number which have finished, and are no longer listed
};

// A link or monitor of the tree file, filed under the name of the child whose exit it passes on.
struct LinkEdge {
    std::string recipient;
    bool is_link = false;
};

SUPD_ENUM(TaskKind,
          stop,              // unless a later `start` has changed the goal
          stop_for_restart,  // the first half of a restart
          start,             // unless a later `stop` has changed the goal
          revive,            // a start of a child that was not named, if it still needs one
          roll,              // names a pool, and becomes the next four
          replace,           // becomes a stop and a start of an instance, once enough others are running
          renew,             // between those two, it gives an outdated instance the spec of its pool
          remove_extras, end_roll,
          reload_worker,  // by its reload_command and reload_signal
          cascade,        // a restart with the siblings that its crash would take
          discard,        // removes a new child whose start has failed
          stop_for_reload,
          apply_reload);  // once nothing in its way is running

// One step of a command. Its children are handled at the same time, and the next task waits for them all.
struct Task {
    TaskKind kind = TaskKind::start;
    std::vector<std::string> names;
    SUPD_FIELDS(kind, names);
};

SUPD_ENUM(RollKind, none,
          restart,  // of each instance
          surge,    // the same, beside an extra instance
          reload);  // the same, but only of those that are outdated or have failed

// A command that has not been answered.
struct PendingCommand {
    std::deque<Task> tasks;
    std::vector<RequestId> superseded;  // earlier reloads, which get the same answer
    std::vector<std::string> errors;
    std::vector<std::string> notices;   // what it has done or left undone that the caller may not expect
    std::string failed_worker;          // behind the first start that has failed
    std::set<std::string> unkillable;   // the workers that it has met whose run KILL has not ended
    std::set<std::string> replaced;     // see ReloadTree
    std::set<std::string> later_stops;  // by hand, since it came; these hold even for a replaced child
    std::string rolled_pool;            // the one that it is rolling now
    std::string extra_instance;         // that it has added to that pool
    RollKind roll = RollKind::none;
    uint32_t awaited = 0;  // how many Waiters it has
    Cause cause = 0;
    bool force = false;
    bool restarts_tree = false;  // see ReloadTree
    SUPD_FIELDS(tasks, superseded, errors, notices, failed_worker, unkillable, replaced, later_stops,
                rolled_pool, extra_instance, roll, awaited, cause, force, restarts_tree);

    bool is_rolling() const { return !rolled_pool.empty(); }
};

SUPD_ENUM(WaitFor, down, ready, reloaded);

struct Waiter {
    RequestId request = no_request;
    WaitFor condition = WaitFor::down;
    SUPD_FIELDS(request, condition);
};

// A worker's `stop_command` that is running. If the worker exits first, the exit waits for it here.
struct StopCommand {
    std::optional<Exited> exit;
    Time kill_at = never;  // the worker's own deadline, while the exit waits
    SUPD_FIELDS(exit, kill_at);
};

// An `after_exit` that is running. Its worker is down, and may have left the tree.
struct AfterExit {
    Run run;
    spec::ChildPtr spec;
    int pid = 0;
    Cause cause = 0;
    ExitInfo exit;
    Time since{};
    bool is_forgotten = false;
    std::vector<std::string> supervisors;
    std::vector<std::string> env;  // see Subject
    SUPD_FIELDS(run, spec, pid, cause, exit, since, is_forgotten, supervisors, env);
};

struct RunningHooks {
    std::set<NodeId> before_starts;                // these workers are not down, but have no process yet
    std::map<std::string, AfterExit> after_exits;  // by worker
    Time end_by = never;                           // of a shutdown that is forced, or has a timeout
    SUPD_FIELDS(before_starts, after_exits, end_by);
};

SUPD_ENUM(HandoverStage, idle,
          looking,  // FindMain has not been answered
          pausing,  // until the next look
          given_up);

// What is known of the process that may become a run's main one.
struct Handover {
    int named = 0;                   // by MAINPID=
    bool awaits_pid_file = false;    // the start is not complete until the file has named a process
    bool is_ready = false;           // but for having a main process
    std::vector<int> ready_senders;  // whose READY=1 counts only if they become the main process
    std::optional<Exited> exit;      // of the main process; it waits here until it is known who takes over
    HandoverStage stage = HandoverStage::idle;
    Time since{};  // of the first look
    Time deadline = never;
    std::string problem;  // at the last look
    SUPD_FIELDS(named, awaits_pid_file, is_ready, ready_senders, exit, stage, since, deadline, problem);
};

// Spawns that have failed for a shortage on the machine. They are tried again one at a time.
struct PostponedSpawns {
    std::map<Run, std::string> errors;
    Run last_tried;
    bool is_trying = false;  // `last_tried` has not been answered yet
    Time retry_at = never;
    SUPD_FIELDS(errors, last_tried, is_trying, retry_at);
};

// A run that KILL has not ended. If its worker leaves the tree, the NodeId is not reused before the run is
// over.
struct UnkillableRun {
    std::string name;
    int pid = 0;
    Cause cause = 0;
    Time since{};   // when the tree stopped waiting for it
    ExitInfo exit;  // for a new worker of that name
    std::vector<std::string> supervisors;
    SUPD_FIELDS(name, pid, cause, since, exit, supervisors);
};

struct UnkillableRuns {
    std::map<Run, UnkillableRun> by_run;
    std::map<std::string, Run> by_name;
    SUPD_FIELDS(by_run, by_name);
};

SUPD_ENUM(ForegroundState,
          none,     // supd was given no COMMAND
          waiting,  // for the tree to be up
          running, stopping,
          sweeping,  // it has exited, and left processes behind
          exited);

// The COMMAND of `supd -- COMMAND`.
struct Foreground {
    ForegroundState state = ForegroundState::none;
    std::string program;
    int status = 0;
    Time kill_at = never;
    std::vector<Command> shutdowns;  // they wait, since it may need the workers while it stops
    bool killed = false;             // `kill_at` is then when supd stops waiting for it
    bool unkillable = false;
    SUPD_FIELDS(state, program, status, kill_at, shutdowns, killed, unkillable);
};

SUPD_ENUM(TreeState, supervising, shutting_down,
          ended,      // root is down for good
          finished);  // so is the foreground, and supd exits

struct State {
    std::deque<Node> nodes;  // a deque, so that adding a child moves no other
    std::vector<NodeId> free_nodes;
    std::vector<NodeId> by_name;
    std::map<NodeId, Supervision> supervisions;
    std::map<NodeId, std::vector<std::string>> instance_args;
    std::map<NodeId, std::vector<std::string>> instance_env;
    std::map<NodeId, RequestId> followed;  // the instances that a `spawn` with `follow` waits for
    std::set<std::pair<Time, NodeId>> deadlines;

    std::map<NodeId, StopCommand> stop_commands;
    std::map<NodeId, Time> stop_announcements;  // when each STOPPING=1 came
    RunningHooks hooks;
    std::map<NodeId, Handover> handovers;
    std::map<NodeId, Time> min_uptimes;  // when each worker that is within its min_uptime met its `ready`
    std::map<NodeId, RequestId> reload_commands;  // those that are running, and who asked for each
    std::set<NodeId> extra_instances;
    std::set<std::string> asked_for_at_boot;  // by `only`; each starts once, although it has no `autostart`
    PostponedSpawns postponed;
    UnkillableRuns unkillable;
    Jobs jobs;
    // For each worker that has `watch` and has run: when it last began to start, or got other patterns.
    std::map<NodeId, Time> watched_since;

    std::multimap<std::string, LinkEdge> link_edges;
    std::map<std::pair<NodeId, NodeId>, bool> user_links;  // in both directions; false is `unlink`
    std::multimap<NodeId, Run> pending_exit_messages;      // each is sent once that linked worker is down
    Owners owners;

    std::map<RequestId, PendingCommand> commands;
    std::multimap<NodeId, Waiter> waiters;
    spec::ChildPtr next_root;  // of the reload under way
    RequestId reloading = no_request;

    Foreground foreground;
    TreeState tree = TreeState::supervising;
    ExitInfo root_exit;            // once the tree has ended
    bool was_interrupted = false;  // so the next INT kills the tree
    Time interrupted_at{};

    RequestId last_request = no_request;
    uint32_t last_serial = 0;
    Cause last_cause = 0;
};

}  // namespace supd::engine
