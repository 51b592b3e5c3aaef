#include "main_process.hpp"

#include <algorithm>

namespace supd::engine::main_process {
namespace {

// gunicorn's new master takes the pid file only once it has noticed that the old one has gone, which it
// checks every second.
constexpr Duration longest_wait_for_successor = 3s;

// The pid file may be on a file system that hangs.
constexpr Duration longest_look = 5s;

constexpr size_t most_ready_senders = 16;

bool has_pid_file(const Node& n) { return !n.spec->worker->exec_context.pid_file.empty(); }

bool is_clean(const Exited& exit) { return exit.code == 0 && exit.signal == 0; }

Handover* handover_of(Context& ctx, NodeId id) {
    const auto found = ctx.state.handovers.find(id);
    return found == ctx.state.handovers.end() ? nullptr : &found->second;
}

void enter(Handover& handover, HandoverStage stage, Time deadline = never) {
    handover.stage = stage;
    handover.deadline = deadline;
}

// While a start waits for the pid file, its `start_timeout` is the only limit.
void look(Context& ctx, NodeId id, Handover& handover) {
    enter(handover, HandoverStage::looking, handover.awaits_pid_file ? never : after(ctx.now, longest_look));
    ctx.emit(search_for_main(ctx.state, id));
}

void give_up(Context& ctx, Handover& handover) {
    enter(handover, HandoverStage::given_up);
    if (handover.exit) ctx.follow_ups.emplace_back(*std::exchange(handover.exit, std::nullopt));
}

}  // namespace

void spawned(Context& ctx, NodeId id) {
    if (has_pid_file(ctx.node(id))) ctx.state.handovers[id].awaits_pid_file = true;
}

bool holds_back(Context& ctx, const BecameReady& event) {
    const NodeId id = event.run.node;
    const Node& n = ctx.node(id);
    const spec::Worker& worker = *n.spec->worker;
    if (worker.notify_from == spec::NotifyFrom::main && event.sender && *event.sender != n.pid) {
        std::vector<int>& senders = ctx.state.handovers[id].ready_senders;
        std::erase(senders, *event.sender);
        if (senders.size() == most_ready_senders) senders.erase(senders.begin());
        senders.push_back(*event.sender);
        return true;
    }
    Handover* handover = handover_of(ctx, id);
    if (handover == nullptr || (!handover->awaits_pid_file && !handover->exit)) return false;
    handover->is_ready = true;
    // A program that has met a condition of its own may have stayed in the foreground, and named itself.
    if (handover->stage == HandoverStage::idle && worker.ready.kind != spec::Ready::Kind::exec) {
        handover->since = ctx.now;
        look(ctx, id, *handover);
    }
    return true;
}

bool holds_back(Context& ctx, const Exited& event) {
    const NodeId id = event.run.node;
    const Node& n = ctx.node(id);
    const Handover* known = handover_of(ctx, id);
    if (!is_up(n) || !event.family_remains || event.oom_kill == OomKill::memory_max) return false;
    if (known != nullptr && known->stage == HandoverStage::given_up) return false;
    const bool is_first = known != nullptr && known->awaits_pid_file;
    const bool is_named = known != nullptr && known->named != 0;
    if (is_clean(event) ? !has_pid_file(n) && !is_named : !has_pid_file(n) || is_first) return false;
    Handover& handover = ctx.state.handovers[id];
    handover.exit = event;
    handover.since = ctx.now;
    handover.problem.clear();
    look(ctx, id, handover);
    return true;
}

bool holds_back(Context& ctx, const Swept& event) {
    Handover* handover = handover_of(ctx, event.run.node);
    if (handover == nullptr || !handover->exit) return false;
    handover->exit->family_remains = false;
    give_up(ctx, *handover);
    return true;
}

void handle(Context& ctx, const MainNamed& event) {
    const Node* n = node_of(ctx.state, event.run);
    if (n == nullptr || !is_up(*n)) return;
    if (event.pid == n->pid && handover_of(ctx, event.run.node) == nullptr) return;
    ctx.state.handovers[event.run.node].named = event.pid == n->pid ? 0 : event.pid;
}

void handle(Context& ctx, const MainFound& event) {
    if (!is_looking_for_main(ctx.state, event.run)) return;
    const NodeId id = event.run.node;
    Node& n = ctx.node(id);
    const Handover handover = std::move(ctx.state.handovers.extract(id).mapped());
    const int before = std::exchange(n.pid, event.pid);
    if (handover.exit) {
        ctx.note(id, note::MainChanged{before, handover.exit->code, handover.exit->signal,
                                       event.pid == handover.named});
    } else if (handover.named != 0) {
        ctx.state.handovers[id].named = handover.named;
    }
    if (n.state == ChildState::stop_announced) {
        ctx.follow_ups.emplace_back(StopWithdrawn{event.run});  // only its predecessor has stopped
    } else if (n.state == ChildState::running || ctx.state.min_uptimes.contains(id)) {
        if (has_checks(*n.spec->worker)) ctx.emit(StartChecks{subject_of(ctx.state, id)});
    } else if (handover.is_ready || std::ranges::count(handover.ready_senders, event.pid) > 0 ||
               n.spec->worker->ready.kind == spec::Ready::Kind::exec) {
        // With no condition to meet, it can be starting only because its predecessor has sent STOPPING=1.
        ctx.follow_ups.emplace_back(BecameReady{event.run});
    }
}

void handle(Context& ctx, const MainNotFound& event) {
    if (!is_looking_for_main(ctx.state, event.run)) return;
    Handover& handover = ctx.state.handovers.at(event.run.node);
    handover.problem = event.problem;
    const Duration waited = ctx.now - handover.since;
    // After a crash the file is read just once, so that the restart is not held up.
    const bool may_come_late = handover.exit && is_clean(*handover.exit) &&
                               has_pid_file(ctx.node(event.run.node)) && waited < longest_wait_for_successor;
    if (!handover.awaits_pid_file && !may_come_late) return give_up(ctx, handover);
    enter(handover, HandoverStage::pausing, after(ctx.now, std::clamp<Duration>(waited / 4, 2ms, 200ms)));
}

bool cancel(Context& ctx, NodeId id) {
    Handover* handover = handover_of(ctx, id);
    if (handover == nullptr) return false;
    const bool has_exited = handover->exit || handover->stage == HandoverStage::given_up;
    has_exited ? give_up(ctx, *handover) : enter(*handover, HandoverStage::idle);
    return has_exited;
}

std::string why_timed_out(const State& state, NodeId id) {
    const auto found = state.handovers.find(id);
    if (found == state.handovers.end()) return {};
    const Handover& handover = found->second;
    if (!handover.awaits_pid_file) {
        if (handover.ready_senders.empty()) return {};
        return fmt::format(
            R"(READY=1 came from pid {}, which is not its main process; remove notify_from = "main" )"
            "if that is to count",
            handover.ready_senders.back());
    }
    if (!handover.problem.empty()) return handover.problem;
    if (handover.stage == HandoverStage::looking)
        return "it was still waiting for the file system of its pid_file";
    if (state.nodes[id].spec->worker->ready.kind != spec::Ready::Kind::exec) return {};
    return "its first process had not exited; if the program stays in the foreground, remove pid_file or set "
           "ready";
}

std::string why_nobody_took_over(const State& state, const Exited& exit) {
    const auto found = state.handovers.find(exit.run.node);
    if (found == state.handovers.end() || !found->second.awaits_pid_file || !is_clean(exit)) return {};
    const std::string& problem = found->second.problem;
    return "it left no process running for its pid_file to name" +
           (problem.empty() ? "" : ", and " + problem);
}

Time next_deadline(const State& state) {
    Time next = never;
    for (const auto& [id, handover] : state.handovers) next = std::min(next, handover.deadline);
    return next;
}

void tick(Context& ctx) {
    for (auto& [id, handover] : ctx.state.handovers) {
        if (handover.deadline > ctx.now) continue;
        handover.stage == HandoverStage::pausing ? look(ctx, id, handover) : give_up(ctx, handover);
    }
}

void delay(Context& ctx, Duration time) {
    for (auto& [id, handover] : ctx.state.handovers) {
        if (handover.stage == HandoverStage::looking) handover.deadline = after(handover.deadline, time);
    }
}

}  // namespace supd::engine::main_process
