#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "supd/engine/messages.hpp"

// The engine's whole state, as plain data that can be copied, saved and shown.
//
// A child is always in one Phase, and may owe two things: a stop (`pending_stop`) and then a start (`due`).
// A strategy does no more than write those debts on a range of children. Its supervisor's job is the
// two queues that pay them in order, so a second crash in mid-restart simply adds to the first.
namespace supd::engine {

enum class Phase : uint8_t { down, starting, running, stopping };

// Why a start is owed, which decides what its failure means.
enum class StartReason : uint8_t {
    none,
    first,    // the supervisor's own start fails
    restart,  // it counts, and is tried again
    command,  // it is reported
};

// A worker or a supervisor. A thousand of these are most of the daemon's memory, so the small fields are
// packed.
struct Node {
    spec::ChildPtr spec;  // null in a free slot
    std::string name;     // the spec's, then "@ID" for each pool above it
    ExitInfo end;
    Time since{};           // when it entered its phase
    Time not_before{};      // the end of its backoff
    Time deadline = never;  // of whatever its phase waits for
    NodeId parent = no_node;
    uint32_t rank = 0;  // rises along its siblings
    uint32_t serial = 0;
    int pid = 0;
    Cause cause = 0;
    uint32_t restarts = 0;
    uint32_t tries = 0;                // failed tries of the start in hand
    uint16_t streak = 0;               // restarts since it last stayed up for `period`
    uint16_t crash_loop_restarts = 0;  // the same over a longer calm, which finds the slow crash loops too
    Phase phase = Phase::down;
    StartReason due = StartReason::none;
    ExitReason pending_stop = ExitReason::none;
    bool in_order : 1 = false;     // its start waits in its supervisor's queue
    bool automatic : 1 = false;    // its start is part of a restart
    bool was_ready : 1 = false;    // in this run
    bool asked : 1 = false;        // its end is wanted, so it is no death
    bool death_waits : 1 = false;  // it is in its supervisor's `deaths`
    bool held : 1 = false;         // stopped by hand
    bool retired : 1 = false;      // kept down until a reload has replaced its spec
    bool added : 1 = false;        // by `add`, `spawn` or `scale`
    bool doomed : 1 = false;       // it leaves the tree once it is down
    bool shelved : 1 = false;      // it is in its pool's `ended_instances`
};

struct Death {
    NodeId child = no_node;
    Time at{};
    bool restart = false;  // else it is the end of a significant child
};

// What a supervisor has beyond its Node.
struct Supervision {
    std::vector<NodeId> children;
    std::map<uint32_t, NodeId> to_stop;   // by rank, paid from the last
    std::map<uint32_t, NodeId> to_start;  // by rank, paid from the first once all the stops are
    std::vector<Death> deaths;            // that came while it was busy
    std::deque<Time> restarts;            // within `period`
    std::vector<NodeId> ended_instances;
    uint32_t active = 0;        // children that are not down
    uint32_t first_starts = 0;  // children with StartReason::first
    uint32_t next_rank = 0;
    uint32_t last_id = 0;
    ExitInfo first_failure;  // among its significant children, with the child's name in `detail`
};

// One step of a command. Its children are handled side by side, and the next task waits for them all.
struct Task {
    enum class Kind : uint8_t {
        stop,     // unless a later `start` has lifted the hold
        halt,     // the first half of a restart
        start,    // unless a later `stop` holds it
        cascade,  // a restart with the siblings that its crash would take
        discard,  // a new child whose start failed
        retire,
        graft,  // the reload itself, once nothing in its way is running
    };

    Kind kind = Kind::start;
    std::vector<std::string> names;
};

// A command that has not been answered.
struct Pending {
    std::deque<Task> tasks;
    std::vector<RequestId> overtaken;  // earlier reloads, which get the same answer
    std::vector<std::string> errors;
    uint32_t awaited = 0;
    Cause cause = 0;
    bool force = false;
    bool halts_on_error = false;
};

struct Waiter {
    RequestId request = 0;
    bool for_start = false;  // else for the child to be down
};

// A link or monitor of the tree file, filed under the name of the child whose end it passes on.
struct LinkEdge {
    std::string listener;
    bool is_link = false;
};

struct State {
    std::deque<Node> nodes;  // a deque, so that adding a child moves no other
    std::vector<NodeId> free_nodes;
    std::vector<NodeId> by_name;
    std::map<NodeId, Supervision> supervisions;
    std::map<NodeId, std::vector<std::string>> instance_args;
    std::set<std::pair<Time, NodeId>> deadlines;

    std::multimap<std::string, LinkEdge> ties;
    std::map<std::pair<NodeId, NodeId>, bool> user_links;  // in both directions; false is `unlink`
    std::multimap<NodeId, Run>
        pending_exit_messages;  // EXIT messages that wait for the end of a cascade's victim

    std::map<RequestId, Pending> pending;
    std::multimap<NodeId, Waiter> waiters;
    spec::ChildPtr next_root;  // of the reload under way
    RequestId reloading = 0;

    uint32_t last_serial = 0;
    Cause last_cause = 0;
    bool shutting_down = false;
    bool over = false;
};

}  // namespace supd::engine
