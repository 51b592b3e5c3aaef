#include <algorithm>

#include "invariant.hpp"
#include "supd/base/text.hpp"

namespace supd::simulator {
namespace {

// Starts go first to last and stops last to first, and a strategy takes just the siblings that it should.
class OrderIsKept : public Invariant {
    void after(const Transition& m) override {
        std::erase_if(must_stop_, [&](Run run) { return node_of(m.state, run) == nullptr; });
        if (m.reloaded) excuse_busy_supervisors(m);
        m.each<Note>([&](const Note& note) {
            if (note.as<note::Restarting>() && !m.reloaded) expect_group_to_stop(m, find(m.state, note.name));
        });
        for (const NodeId id : m.began_to_start) {
            // A supervisor with no workers can start and be overtaken within one event.
            const bool is_current =
                m.node(id).state == ChildState::starting && m.node(id).pending_stop == ExitReason::none;
            if (is_current && is_checked(m, id)) check_start(m, m.node(id));
        }
        for (const NodeId id : m.began_to_stop) {
            if (is_checked(m, id)) check_stop(m, id);
        }
        was_busy_.clear();
        for (const auto& [id, s] : m.state.supervisions) {
            if (!s.to_start.empty() || !s.to_stop.empty() || s.first_starts > 0 || is_stopping(m.node(id)) ||
                std::ranges::any_of(s.children, [&](NodeId child) {
                    return m.node(child).pending_start.reason != StartReason::none;
                })) {
                was_busy_.push_back(run_of(m.state, id));
            }
        }
    }

    // Work that began under one order and strategy is finished under another.
    void excuse_busy_supervisors(const Transition& m) {
        excused_.insert(was_busy_.begin(), was_busy_.end());
        for (const NodeId id : m.began_to_start) excused_.insert(run_of(m.state, id));
        m.each<Note>([&](const Note& note) {
            const auto* restarting = note.as<note::Restarting>();
            const NodeId id = restarting != nullptr ? find(m.state, restarting->supervisor) : no_node;
            if (id != no_node) excused_.insert(run_of(m.state, id));
        });
    }

    bool is_checked(const Transition& m, NodeId id) const {
        return id != root_node && !m.reloaded && !excused_.contains(run_of(m.state, m.node(id).parent));
    }

    void expect_group_to_stop(const Transition& m, NodeId crashed) {
        if (crashed == no_node) return;
        const NodeId parent = m.node(crashed).parent;
        const spec::Strategy strategy = m.node(parent).spec->supervisor->strategy;
        bool in_range = strategy == spec::Strategy::one_for_all;
        for (const NodeId id : children_of(m.state, parent)) {
            in_range = in_range || (id == crashed && strategy == spec::Strategy::rest_for_one);
            const Node& node = m.node(id);
            const bool is_replacement =
                node.pending_stop == ExitReason::none && std::ranges::count(m.began_to_start, id) > 0;
            if (in_range && !is_down(node) && !is_replacement) must_stop_.insert(run_of(m.state, id));
        }
    }

    void check_start(const Transition& m, const Node& node) const {
        const spec::Supervisor& rules = *m.node(node.parent).spec->supervisor;
        if (rules.starts_in_parallel() || node.spec->is_scheduled()) return;
        // The tries of `keep_trying` are outside the order, so that they hold up no sibling.
        const PendingStart& start = node.pending_start;
        bool keeps_trying = false;
        spec::walk(*node.spec,
                   [&](const spec::Child& each) { keeps_trying |= each.worker && each.worker->keep_trying; });
        if (keeps_trying && start.reason == StartReason::command && start.tries > 0 && !start.in_order)
            return;
        const bool is_group = rules.strategy != spec::Strategy::one_for_one;
        for (const NodeId id : children_of(m.state, node.parent)) {
            const Node& sibling = m.node(id);
            require(!must_stop_.contains(run_of(m.state, id)), "{} starts before {} has stopped", node.name,
                    sibling.name);
            const bool goes_first = sibling.pending_start.reason == StartReason::first
                                        ? is_group || node.pending_start.reason == StartReason::first
                                        : is_group && sibling.pending_start.reason == StartReason::restart;
            require(sibling.rank >= node.rank || !goes_first || sibling.exit.unkillable,
                    "{} starts before {} is ready", node.name, sibling.name);
        }
    }

    void check_stop(const Transition& m, NodeId id) const {
        const Node& node = m.node(id);
        const Node& parent = m.node(node.parent);
        const bool by_strategy = node.exit.reason == ExitReason::by_strategy;
        require(!by_strategy || must_stop_.contains(run_of(m.state, id)),
                "{} is stopped for a crash that is none of its business", node.name);
        const bool with_all = node.exit.reason == ExitReason::with_supervisor && !parent.exit.killed &&
                              !parent.spec->supervisor->stops_in_parallel();
        for (const NodeId other : children_of(m.state, node.parent)) {
            const Node& later = m.node(other);
            const bool goes_first = with_all || (by_strategy && must_stop_.contains(run_of(m.state, other)));
            require(later.rank <= node.rank || is_down(later) || !goes_first,
                    "{} is stopped before {} is gone", node.name, later.name);
        }
    }

    void at_rest(const State& state) override {
        for (const Run run : must_stop_)
            require(node_of(state, run) == nullptr, "{} has missed the restart of its group",
                    state.nodes[run.node].name);
    }

    std::set<Run> must_stop_;  // by a group restart
    std::set<Run> excused_;
    std::vector<Run> was_busy_;
};

// Where children start in parallel, a start waits for nothing but its own child.
class ParallelStartsDoNotWait : public Invariant {
    void after(const Transition& m) override {
        has_reloaded_ = has_reloaded_ || m.reloaded;
        if (is_shutting_down(m.state)) return;  // a reload that it drops leaves starts that never come
        for (const NodeId id : m.state.by_name) {
            const Node& node = m.node(id);
            if (id == root_node || !m.node(node.parent).spec->supervisor->starts_in_parallel()) continue;
            const PendingStart& start = node.pending_start;
            // It was queued before a reload made its supervisor parallel.
            if (start.in_order && has_reloaded_) continue;
            const bool is_held = node.awaits_reload || node.exit.unkillable ||
                                 m.state.hooks.after_exits.contains(node.name) ||
                                 waits_for_owned_instances(m.state, id) || node.deadline != never;
            require(node.state != ChildState::down || !start || is_held, "{} waits for a sibling", node.name);
        }
    }

    bool has_reloaded_ = false;
};

// A supervisor gives up at its limit, neither later nor sooner.
class RestartsAreCounted : public Invariant {
    void after(const Transition& m) override {
        // What was counted under one limit and period is not comparable under another.
        if (m.reloaded) restarts_.clear();
        m.each<Note>([&](const Note& note) {
            if (note.as<note::Starting>() && note.pid == 0) restarts_[note.name].clear();
            if (note.as<note::Restarting>()) count(m, note.as<note::Restarting>()->supervisor, true);
            if (note.as<note::GivingUp>()) count(m, note.name, false);
        });
    }

    void count(const Transition& m, const std::string& supervisor, bool restarts) {
        const NodeId id = find(m.state, supervisor);
        if (id == no_node || m.reloaded || !restarts_.contains(supervisor)) return;
        const spec::Supervisor& rules = *m.node(id).spec->supervisor;
        std::vector<Time>& times = restarts_[supervisor];
        std::erase_if(times, [&](Time time) { return m.now - time >= rules.period; });
        const uint32_t least = rules.intensity.value_or(5);
        const bool is_exact = rules.intensity || !rules.is_pool();
        require(restarts || times.size() >= least, "{} gives up too soon", supervisor);
        require(!restarts || !is_exact || times.size() < least, "{} restarts past its limit", supervisor);
        if (restarts) times.push_back(m.now);
    }

    std::map<std::string, std::vector<Time>> restarts_;
};

// Once nothing fails, all that should run does, and nothing else is pending.
class TreeSettles : public Invariant {
    void after(const Transition& m) override {
        for (const NodeId id : m.began_to_start) left_down_.erase(m.node(id).name);
        m.each<Accepted>([&](const Accepted& accepted) { accepted_.insert(accepted.request); });
        // A start by hand that fails is reported, and that is the end of it.
        m.each<Reply>([&](const Reply& reply) {
            if (!accepted_.contains(reply.request)) return;
            for (const std::string_view line : split(reply.message, '\n'))
                left_down_.emplace(split(line, ' ').front());
            if (!reply.message.ends_with(" more")) return;
            for (const Node& node : m.state.nodes) {
                if (node.spec && is_down(node)) left_down_.insert(node.name);
            }
        });
        // So is a later try, if a reload has taken `keep_trying` away, and the last try under `stay_down`.
        m.each<Note>([&](const Note& note) {
            const auto* left = note.as<note::LeftDown>();
            if (left != nullptr && (left->after_command || left->out_of_retries))
                left_down_.insert(note.name);
        });
        // Nor does a reload that makes a child permanent reopen an end that has been dealt with.
        for (const Node& node : m.state.nodes) {
            const bool may_end =
                node.spec && (node.spec->restart != spec::Restart::permanent || !node.spec->autostart);
            if (may_end && (!is_running(node) || node.pending_stop != ExitReason::none))
                left_down_.insert(node.name);
        }
    }

    void at_rest(const State& state) override {
        walk(state, root_node, [&](NodeId id) {
            const Node& node = state.nodes[id];
            const Status status = status_of(node);
            require(status != Status::starting && status != Status::stopping && status != Status::restarting,
                    "{} is {} for ever", node.name, name_of(status));
            const bool should_run = id != root_node && is_up(state.nodes[node.parent]) &&
                                    node.spec->autostart && is_supervised(node) &&
                                    !left_down_.contains(node.name);
            require(is_up(node) || !should_run, "{} is permanent, and has been left {}", node.name,
                    name_of(status));
        });
    }

    std::set<std::string> left_down_;
    std::set<RequestId> accepted_;
};

}  // namespace

void add_strategy_invariants(Invariants& all) {
    all.push_back(std::make_unique<OrderIsKept>());
    all.push_back(std::make_unique<ParallelStartsDoNotWait>());
    all.push_back(std::make_unique<RestartsAreCounted>());
    all.push_back(std::make_unique<TreeSettles>());
}

}  // namespace supd::simulator
