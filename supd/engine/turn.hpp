#pragma once

#include <fmt/format.h>

#include "supd/engine/policy.hpp"
#include "supd/engine/query.hpp"

namespace supd::engine {

// The handling of one event. Whatever a change makes possible goes on a work list, which `finish`
// drains, so that no supervisor is re-entered while it is deciding something.
class Turn {
public:
    Turn(State& state, Time now) : state_(state), now_(now) {}

    // turn.cpp
    void on(const Boot&);
    void on(const Tick&);
    std::vector<Action> finish();

    // worker.cpp: the life of a process
    void on(const Spawned& event);
    void on(const SpawnFailed& event);
    void on(const BecameReady& event);
    void on(const Exited& event);
    void on(const Swept& event);
    void on(const HealthFailed& event);
    void on(const ExtendTimeout& event);

    // commands.cpp
    void on(const Command& command);

    // nodes.cpp: the shape of the tree
    NodeId create(const spec::ChildPtr& spec, NodeId parent, const std::string& suffix);

    // links.cpp
    void index_ties();

private:
    friend class Reload;

    Node& node(NodeId id) { return state_.nodes[id]; }
    Supervision& supervision(NodeId id) { return state_.supervisions.at(id); }
    const spec::Supervisor& rules(NodeId id) { return *node(id).spec->supervisor; }
    Cause new_cause() { return ++state_.last_cause; }

    // turn.cpp
    void set_deadline(NodeId id, Time deadline);
    void expire(NodeId id);
    void attend(NodeId supervisor);
    Note& note(Note::Kind kind, NodeId id, std::string message);

    // nodes.cpp
    NodeId create_bare(const spec::ChildPtr& spec, const std::string& suffix);
    NodeId create_instance(NodeId pool, const std::string& id);
    void attach(NodeId id, NodeId parent);
    std::vector<NodeId>::const_iterator place_among_siblings(NodeId id);
    void detach(NodeId id);
    void erase(NodeId id, bool for_good = true);
    void release(NodeId id, bool for_good);
    void drop_dynamic_children(NodeId supervisor);
    void shelve(NodeId id);
    void unshelve(NodeId id);

    // child.cpp: what workers and supervisors have in common
    void enter(NodeId id, Phase phase);
    void owe_start(NodeId id, StartReason due, bool in_order);
    void clear_start(NodeId id);
    void cancel_start(NodeId id, std::string_view because);
    void owe_stop(NodeId id, ExitReason why);
    void clear_stop(NodeId id);
    void start_when_due(NodeId id);
    void start(NodeId id);
    void become_ready(NodeId id);
    void fulfil_start(NodeId id);
    void begin_stopping(NodeId id, ExitReason why, std::string detail = {});
    void ask_to_stop(NodeId id, ExitReason why);
    void kill(NodeId id, std::string_view because);
    void announce_end(NodeId id);
    void go_down(NodeId id);

    // worker.cpp
    void signal_worker(NodeId id);
    void stop_failed_worker(NodeId id, ExitReason why, std::string detail);

    // supervisor.cpp: order
    void start_children(NodeId id);
    void stop_children(NodeId id);
    void advance(NodeId id);
    bool is_busy(NodeId id);

    // deaths.cpp: restarts and escalation
    void on_failed_start(NodeId child);
    void on_death(NodeId child);
    void queue_death(NodeId child, bool restart);
    void forget_death(NodeId child);
    void handle_oldest_death(NodeId supervisor);
    void restart(NodeId child);
    std::vector<NodeId> restart_group(NodeId child, StartReason due, Time not_before);
    Duration pause_before_retry(NodeId child, uint32_t streak, bool endless);
    void consider_auto_shutdown(NodeId child);
    void end_supervisor(NodeId failed_child, ExitReason why);

    // links.cpp
    bool brought_ties(NodeId id);
    void spread_end(NodeId id);
    void cascade_from(NodeId origin);
    void deliver(Run to, NodeId about, bool from_link);

    // commands.cpp: each checks its command, and gives its tasks
    Result<> plan_start(const std::vector<NodeId>& targets, Pending& pending);
    Result<> plan_stop(const std::vector<NodeId>& targets, Pending& pending);
    Result<> plan_restart(const Command& command, const std::vector<NodeId>& targets, Pending& pending);
    Result<> plan_spawn(const Command& command, NodeId pool, Pending& pending);
    Result<> plan_scale(uint32_t count, NodeId pool, Pending& pending);
    Result<> plan_add(const spec::ChildPtr& child, NodeId supervisor, Pending& pending);
    Result<> plan_remove(const std::vector<NodeId>& targets, Pending& pending);
    Result<> plan_link(const std::vector<NodeId>& targets, bool linked);
    Result<> plan_shutdown(const Command& command, Pending& pending);
    Result<> plan(const Command& command, const std::vector<NodeId>& targets, Pending& pending);
    Result<> check_startable(const std::vector<NodeId>& targets);
    Result<> check_room(NodeId supervisor, size_t more);
    Result<> check_ties(const spec::Worker& worker, NodeId supervisor);
    std::string free_instance_id(NodeId pool);
    void lift_holds(NodeId top);

    // tasks.cpp
    std::vector<Task> tasks_for(Task::Kind kind, const std::vector<NodeId>& in_start_order);
    void proceed(RequestId request);
    void perform(RequestId request, Task::Kind kind, NodeId id);
    void perform_stop(RequestId request, NodeId id, ExitReason why);
    void perform_start(RequestId request, NodeId id);
    void await(RequestId request, NodeId id, bool for_start);
    void wake_waiters(NodeId id, bool for_start, const std::string& error = {});

    // reload.cpp
    Result<> plan_reload(const Command& command, Pending& pending);
    void graft(RequestId request);

    State& state_;
    Time now_;
    std::vector<Action> actions_;
    std::vector<NodeId> supervisors_to_advance_;
    std::vector<RequestId> commands_to_proceed_;
    bool ties_changed_ = false;
};

}  // namespace supd::engine
