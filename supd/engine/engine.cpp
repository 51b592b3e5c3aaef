// The engine's parts, from the top down. Each calls only those below it.
//
//   commands    checks a command, and turns it into tasks
//   tasks       performs a command's tasks, one after another
//   rolls       replaces the instances of a pool, one at a time
//   reload      fits the running tree to a new spec
//   worker      what a worker's processes report, and its timeouts
//   jobs        scheduled starts, and the end of a `max_runtime`
//   file_changes  restarts for the files that a worker watches
//   callers     stops an instance whose caller has gone
//   delays      puts timeouts off when supd itself is late
//   shutdown    signals to supd, the foreground command, and supd's exit status
//   supervisor  takes a supervisor's next step, and routes each child's exit
//   extra_instances  keep a pool at full size during a roll
//   worker_reloads   reload_command and reload_signal
//   strategies  restarts, the restart limit, and escalation
//   links       links and monitors
//   owners      instances that are removed when a run of their owner ends
//   after_exit  the hook that follows a run, and what waits for it
//   lifecycle   starts, stops and kills one child; the only part that brings a child up or down
//   main_process  which process of a run is its main one
//   unkillable  runs that KILL has not ended, and that the tree no longer waits for
//   postponed   spawns that wait for a shortage to pass
//   pools       the IDs of a pool's instances, and the order of a rolling restart
//   tree        adds and removes nodes
//   job_times   when a scheduled run is due, and when a `max_runtime` is over
//   link_edges  the index of the links and monitors in the specs
//   queues      the pending starts, stops and exits of a supervisor's children
//   waiters     the commands that wait for a child
#include "supd/engine/engine.hpp"

#include "after_exit.hpp"
#include "callers.hpp"
#include "commands.hpp"
#include "delays.hpp"
#include "file_changes.hpp"
#include "jobs.hpp"
#include "lifecycle.hpp"
#include "link_edges.hpp"
#include "main_process.hpp"
#include "postponed.hpp"
#include "queues.hpp"
#include "shutdown.hpp"
#include "supd/base/overloaded.hpp"
#include "supervisor.hpp"
#include "tasks.hpp"
#include "tree.hpp"
#include "worker.hpp"
#include "worker_reloads.hpp"

namespace supd::engine {
namespace {

void limit_boot_to(Context& ctx, const std::vector<std::string>& only) {
    for (const NodeId id : left_out_by(ctx.state, only)) ctx.node(id).goal = Goal::stopped_by_user;
    for (const std::string& name : only) {
        for (NodeId id = find(ctx.state, name); id != no_node; id = ctx.node(id).parent) {
            const Node& node = ctx.node(id);
            if (!node.spec->autostart && !node.spec->is_scheduled())
                ctx.state.asked_for_at_boot.insert(node.name);
        }
    }
}

void boot(Context& ctx, const Boot& event) {
    if (is_shutting_down(ctx.state)) return;
    if (!event.foreground.empty()) ctx.state.foreground = {ForegroundState::waiting, event.foreground};
    limit_boot_to(ctx, event.only);
    queues::queue_start(ctx, root_node, StartReason::first, false);
    lifecycle::start_if_due(ctx, root_node);
}

void deadline_passed(Context& ctx, NodeId id) {
    const Node& node = ctx.node(id);
    if (is_down(node)) return lifecycle::start_if_due(ctx, id);  // its backoff is over
    if (node.spec->worker) return worker::timed_out(ctx, id);
    if (is_up(node)) return ctx.advance_later(id);  // a queued exit has waited long enough
    lifecycle::kill(ctx, id, note::KillReason::timeout);
}

void tick(Context& ctx, const Tick& event) {
    const auto& deadlines = ctx.state.deadlines;
    while (!deadlines.empty() && deadlines.begin()->first <= std::min(ctx.now, event.up_to)) {
        const NodeId id = deadlines.begin()->second;
        ctx.set_deadline(id, never);
        deadline_passed(ctx, id);
    }
    postponed::tick(ctx);
    after_exit::tick(ctx);
    main_process::tick(ctx);
    shutdown::tick(ctx);
}

void dispatch(Context& ctx, const Event& event) {
    std::visit(
        Overloaded{[&](const Boot& each) { boot(ctx, each); }, [&](const Tick& each) { tick(ctx, each); },
                   [&](const JobTick& each) { jobs::handle(ctx, each); },
                   [&](const ClockSet& each) { jobs::handle(ctx, each); },
                   [&](const FilesChanged& each) { file_changes::handle(ctx, each); },
                   [&](const CallerLeft& each) { callers::handle(ctx, each); },
                   [&](const Delayed& each) { delays::handle(ctx, each); },
                   [&](const RunDelayed& each) { delays::handle(ctx, each); },
                   [&](const Command& each) { commands::handle(ctx, each); },
                   [&](const ReloadCommandExited& each) { worker_reloads::handle(ctx, each); },
                   [&](const Signalled& each) { shutdown::handle(ctx, each); },
                   [&](const ForegroundExited& each) { shutdown::handle(ctx, each); },
                   [&](const ForegroundSwept& each) { shutdown::handle(ctx, each); },
                   [&](const MainNamed& each) { main_process::handle(ctx, each); },
                   [&](const MainFound& each) { main_process::handle(ctx, each); },
                   [&](const MainNotFound& each) { main_process::handle(ctx, each); },
                   [&](const auto& each) { worker::handle(ctx, each); }},
        event);
}

void start_released_owners(Context& ctx) {
    for (const std::string& name : std::exchange(ctx.released_owners, {})) {
        const NodeId id = find(ctx.state, name);
        if (id != no_node && is_down(ctx.node(id))) lifecycle::start_if_due(ctx, id);
    }
}

// Supervisors go before commands, so that a command sees the tree once it has taken every step that it can.
void finish_work(Context& ctx) {
    size_t supervisors = 0;
    size_t commands = 0;
    for (;;) {
        if (supervisors < ctx.supervisors_to_advance.size()) {
            supervisor::advance(ctx, ctx.supervisors_to_advance[supervisors++]);
            continue;
        }
        if (!ctx.released_owners.empty()) {
            start_released_owners(ctx);
            continue;
        }
        shutdown::advance(ctx);
        if (commands < ctx.commands_to_advance.size()) {
            tasks::advance(ctx, ctx.commands_to_advance[commands++]);
        } else if (!ctx.follow_ups.empty()) {
            const Event event = std::move(ctx.follow_ups.front());
            ctx.follow_ups.pop_front();
            dispatch(ctx, event);
        } else {
            break;
        }
    }
}

}  // namespace

Engine::Engine(const spec::ChildPtr& root) {
    Context ctx{state_, Time{}};
    tree::create(ctx, root, no_node, "");
    link_edges::rebuild(state_);
}

std::vector<Action> Engine::handle(Time now, const Event& event) {
    Context ctx{state_, now};
    dispatch(ctx, event);
    finish_work(ctx);
    return std::move(ctx.actions);
}

Time Engine::next_deadline() const {
    const Time of_nodes = state_.deadlines.empty() ? never : state_.deadlines.begin()->first;
    return std::min({of_nodes, state_.postponed.retry_at, after_exit::next_deadline(state_),
                     main_process::next_deadline(state_), state_.foreground.kill_at});
}

bool Engine::is_next_deadline_a_timeout() const { return delays::is_timeout(state_, next_deadline()); }

}  // namespace supd::engine
