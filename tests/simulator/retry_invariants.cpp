// The table form of `start_retries`, and the count of failed starts.

#include "invariant.hpp"

namespace supd::simulator {
namespace {

// A worker that stays down has had exactly its tries, and its supervisor takes no notice of them.
class RetriesEndInStayingDown : public Invariant {
    void after(const Transition& m) override {
        std::set<std::string> failed;  // to start, in this event
        m.each<Note>([&](const Note& note) {
            if (const auto* unwinding = note.as<note::Unwinding>())
                require(!failed.contains(unwinding->child), "{} fails its supervisor", unwinding->child);
            if (note.spec == nullptr || !note.spec->start_retries().stays_down()) return;
            const uint32_t count = note.spec->start_retries().count;
            if (const auto* end = note.as<note::Ended>(); end != nullptr && is_failed_start(end->exit))
                failed.insert(note.name);
            require(note.as<note::Restarting>() == nullptr || !failed.contains(note.name),
                    "a failed start of {} uses a restart", note.name);
            if (const auto* retry = note.as<note::Retrying>()) {
                require(retry->retry == note.failed_starts && retry->retry <= count,
                        "{} gets retry {} after {} failed starts", note.name, retry->retry,
                        note.failed_starts);
            }
            const auto* left = note.as<note::LeftDown>();
            require(left == nullptr || !left->out_of_retries || note.failed_starts > count,
                    "{} stays down with retries left", note.name);
        });
        for (const NodeId id : m.began_to_start) {
            const Node& node = m.node(id);
            require(!is_out_of_retries(node) || node.pending_start.tries > 0 || !is_up(node),
                    "{} is started anew with no retries", node.name);
        }
    }

    static bool is_failed_start(const ExitInfo& exit) {
        return exit.reason >= ExitReason::before_ready && exit.reason <= ExitReason::start_timeout;
    }
};

// The n-th retry waits n steps, unless a command or a change of files cuts that short.
class RetriesWaitTheirSteps : public Invariant {
    void after(const Transition& m) override {
        if (m.event_as<FilesChanged>() != nullptr || !m.state.commands.empty() || m.has<Reply>())
            earliest_.clear();
        std::erase_if(earliest_, [&](const auto& each) {
            const NodeId id = find(m.state, each.first);
            return id == no_node || m.node(id).pending_start.tries == 0;
        });
        for (const NodeId id : m.began_to_start) {
            const auto earliest = earliest_.extract(m.node(id).name);
            require(!earliest || m.now >= earliest.mapped(), "{} is retried too soon", m.node(id).name);
        }
        m.each<Note>([&](const Note& note) {
            const auto* retry = note.as<note::Retrying>();
            if (retry == nullptr) return;
            const spec::StartRetries retries = note.spec->start_retries();
            if (!retries.step || retry->retry > retries.count) return;
            require(retry->delay == *retries.step * retry->retry, "retry {} of {} waits {}", retry->retry,
                    note.name, format_duration(retry->delay));
            if (!m.has<Reply>()) earliest_[note.name] = m.now + retry->delay;
        });
    }

    std::map<std::string, Time> earliest_;
};

// The count rises by one at a time, only when the child comes down, and is 0 while it runs.
class FailedStartsAreCounted : public Invariant {
    void after(const Transition& m) override {
        m.each<Note>([&](const Note& note) {
            // An after_exit may outlive its node, so its note has no count.
            if (note.spec == nullptr || !note.spec->worker || note.as<note::AfterExitEnded>() != nullptr)
                return;
            const uint32_t before = std::exchange(counts_[note.name], note.failed_starts);
            const auto* end = note.as<note::Ended>();
            const bool may_count = end != nullptr && !was_requested(end->exit.reason);
            require(note.failed_starts <= before + (may_count ? 1 : 0),
                    "{} counts a start that has not failed", note.name);
        });
        for (const NodeId id : m.state.by_name) {
            const Node& node = m.node(id);
            require(!is_running(node) || node.failed_starts == 0, "{} runs, and has failed starts",
                    node.name);
        }
    }

    std::map<std::string, uint32_t> counts_;
};

}  // namespace

void add_retry_invariants(Invariants& all) {
    all.push_back(std::make_unique<RetriesEndInStayingDown>());
    all.push_back(std::make_unique<RetriesWaitTheirSteps>());
    all.push_back(std::make_unique<FailedStartsAreCounted>());
}

}  // namespace supd::simulator
