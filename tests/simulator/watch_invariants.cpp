#include "invariant.hpp"

namespace supd::simulator {
namespace {

// A run that may have read the old files is replaced, with no wait and no restart counted, and no other is.
class ChangeRestartsWhatIsOutdated : public Invariant {
    void after(const Transition& m) override {
        if (const auto* change = m.event_as<FilesChanged>()) check_change(m, *change);
        // A reload may give a worker other patterns, which count only from then on.
        if (m.reloaded) began_.clear();
        // The restart of a supervisor counts for all below it.
        m.each<Note>([&](const Note& note) {
            if (note.as<note::Restarting>() == nullptr) return;
            for (auto& [name, restarts] : owed_) restarts.reset();
        });
        for (const NodeId id : m.began_to_start) {
            began_[run_of(m.state, id)] = m.now;
            const auto owed = owed_.extract(m.node(id).name);
            require(!owed || !owed.mapped() || owed.mapped() == m.node(id).restarts,
                    "a change counts as a restart of {}", m.node(id).name);
        }
        // What else stops the worker, or its supervisor, decides whether it comes back.
        std::erase_if(owed_, [&](const auto& entry) {
            const NodeId id = find(m.state, entry.first);
            return id == no_node || m.has<Accepted>() || m.reloaded || !is_left_alone(m, id);
        });
        before_.assign(m.state.nodes.size(), {});
        for (const NodeId id : m.state.by_name)
            before_[id] = {run_of(m.state, id), status_of(m.node(id)), m.node(id).restarts,
                           is_left_alone(m, id)};
    }

    static bool is_left_alone(const Transition& m, NodeId id) {
        const Node& node = m.node(id);
        for (NodeId each = id; each != no_node; each = m.node(each).parent) {
            const Node& n = m.node(each);
            if (!is_supervised(n) || n.awaits_reload || has_pending_stop(n) || (each != id && !is_up(n)))
                return false;
        }
        return !is_shutting_down(m.state) && !node.exit.unkillable;
    }

    void check_change(const Transition& m, const FilesChanged& change) {
        for (const NodeId id : m.began_to_stop) {
            const Node& node = m.node(id);
            if (node.exit.reason != ExitReason::by_watch) continue;
            const auto began = began_.find(run_of(m.state, id));
            require(std::ranges::count(change.workers, node.name) > 0 && !node.spec->worker->watch.empty() &&
                        (began == began_.end() || began->second <= change.at),
                    "{} is stopped for a change that is none of its business", node.name);
        }
        for (const std::string& name : change.workers) {
            const NodeId id = find(m.state, name);
            if (id == no_node || !before_[id].is_left_alone || !is_left_alone(m, id)) continue;
            const auto began = began_.find(before_[id].run);
            if (began != began_.end() && began->second <= change.at && m.node(id).spec->worker &&
                !m.node(id).spec->worker->watch.empty())
                check_outdated(m, id);
        }
    }

    void check_outdated(const Transition& m, NodeId id) {
        const Node& node = m.node(id);
        const Before& was = before_[id];
        require(!is_up(node) || run_of(m.state, id) != was.run, "{} runs on after a change", node.name);
        require(node.pending_start.not_before <= m.now, "{} is in backoff after a change", node.name);
        require(status_of(node) != Status::failed, "a change leaves {} failed", node.name);
        if (was.status == Status::running || was.status == Status::starting) owed_[node.name] = was.restarts;
    }

    void at_rest(const State&) override {
        if (!owed_.empty()) throw Violation{owed_.begin()->first + " never starts after a change"};
    }

    struct Before {
        Run run;
        Status status = Status::stopped;
        uint32_t restarts = 0;
        bool is_left_alone = false;
    };
    std::vector<Before> before_;
    std::map<Run, Time> began_;
    std::map<std::string, std::optional<uint32_t>>
        owed_;  // a start, and the count of restarts that it must keep
};

}  // namespace

void add_watch_invariants(Invariants& all) {
    all.push_back(std::make_unique<ChangeRestartsWhatIsOutdated>());
}

}  // namespace supd::simulator
