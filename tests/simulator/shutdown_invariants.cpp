// Signals to supd, and the COMMAND of `supd -- COMMAND`.

#include <csignal>

#include "invariant.hpp"

namespace supd::simulator {
namespace {

// COMMAND starts once the tree is up, and is gone before the tree stops. It is killed on time, and its status
// becomes supd's.
class CommandRunsWithinTheTree : public Invariant {
    void after(const Transition& m) override {
        note_event(m);
        m.each<StartForeground>([&](StartForeground) {
            require(is_given_ && !std::exchange(was_started_, true),
                    "COMMAND starts twice, or there is none");
            require(m.has<TreeUp>(), "COMMAND starts before the tree is up");
            has_processes_ = true;
        });
        m.each<StopForeground>([&](StopForeground) {
            require(has_processes_ && !status_ && !std::exchange(was_stopped_, true),
                    "COMMAND is stopped needlessly");
        });
        const auto* exit = m.event_as<ForegroundExited>();
        if (exit != nullptr && exit->family_remains && !has_processes_) {
            require(m.has<KillForeground>(), "a COMMAND that was stuck in the kernel leaves processes alive");
        } else if (m.has<KillForeground>()) {
            require(has_processes_ && m.now >= kill_due_, "COMMAND is killed before its time");
            kill_due_ = never;
            killed_at_ = m.now;
        }
        if (has_processes_) check_while_alive(m);
        m.each<Finished>([&](const Finished& finished) { check_exit(m.state.root_exit, finished); });
    }

    void note_event(const Transition& m) {
        kill_due_ = m.delayed(kill_due_);
        killed_at_ = m.delayed(killed_at_);
        if (const auto* boot = m.event_as<Boot>()) is_given_ = !boot->foreground.empty();
        m.each<Note>([&](const Note& note) {
            if (note.as<note::ForegroundUnkillable>() == nullptr) return;
            require(has_processes_ && m.now >= supd::after(killed_at_, 5s), "COMMAND is given up too soon");
            has_processes_ = false;
            status_ = status_.value_or(128 + SIGKILL);
        });
        if (m.event_as<ForegroundSwept>() != nullptr) has_processes_ = false;
        if (const auto* exited = m.event_as<ForegroundExited>(); exited != nullptr && has_processes_) {
            status_ = exited->status;
            has_processes_ = exited->family_remains;
            require(m.has<SweepForeground>() == has_processes_, "what COMMAND leaves behind is not swept");
            kill_due_ = std::min(kill_due_, m.now + 5s);
        }
        require(!status_ || has_processes_ || is_shutting_down(m.state), "the tree runs on after COMMAND");
    }

    void check_while_alive(const Transition& m) {
        require(m.state.tree != TreeState::shutting_down, "the tree is shut down before COMMAND is gone");
        const bool must_stop = m.has<ShutdownRequested>() || has_ended(m.state);
        require(!must_stop || was_stopped_ || status_, "COMMAND is not asked to stop");
        m.each<SignalForeground>([&](SignalForeground passed) {
            if (passed.signal == SIGTERM && kill_due_ == never && killed_at_ == never)
                kill_due_ = supd::after(m.now, m.node(root_node).spec->shutdown.timeout);
        });
        if ((m.has<ShutdownRequested>() || m.has<StopForeground>()) && killed_at_ == never) {
            const Duration timeout = m.node(root_node).spec->shutdown.timeout;
            kill_due_ = std::min(kill_due_, m.now + (is_forced(m) ? 0s : timeout == forever ? 10s : timeout));
        }
        require(m.now <= kill_due_, "COMMAND outlives its timeout");
    }

    static bool is_forced(const Transition& m) {
        const std::vector<Command>& waiting = m.state.foreground.shutdowns;
        if (!m.has<ShutdownRequested>() || waiting.empty()) return false;
        const auto* own = std::get_if<OwnShutdown>(&waiting.back().body);
        return own != nullptr ? own->force : std::get<request::Shutdown>(waiting.back().body).force;
    }

    void check_exit(const ExitInfo& root, const Finished& finished) const {
        const int status = finished.status;
        require(!has_processes_, "supd exits before COMMAND is gone");
        const bool tree_failed =
            is_failure(root) || root.killed || root.code != 0 || !finished.unkillable.empty();
        require(tree_failed ? status != 0 : status == status_.value_or(0), "supd exits with status {}",
                status);
    }

    void at_rest(const State& state) override {
        require(!is_given_ || was_started_ || !is_running(state.nodes[root_node]), "COMMAND never starts");
        require(!has_processes_ || kill_due_ == never, "COMMAND is never killed");
    }

    bool is_given_ = false;
    bool was_started_ = false;
    bool was_stopped_ = false;
    bool has_processes_ = false;
    std::optional<int> status_;
    Time kill_due_ = never;
    Time killed_at_ = never;
};

// While COMMAND runs, every signal is its own. Otherwise HUP reloads, TERM, INT, QUIT and a hang-up stop the
// tree, and a second INT, 250 ms or more after the first, kills it.
class SignalsHaveTheirEffect : public Invariant {
    void after(const Transition& m) override {
        if (m.has<StartForeground>()) command_runs_ = true;
        if (m.event_as<ForegroundExited>() != nullptr || m.state.foreground.unkillable) command_runs_ = false;
        const auto* received = m.event_as<Signalled>();
        if (received == nullptr) return;
        const int signal = received->signal;
        if (command_runs_) {
            const auto is_note = [](const Action& action) { return std::holds_alternative<Note>(action); };
            const bool has_one_action =
                std::ssize(m.actions) == std::ranges::count_if(m.actions, is_note) + 1;
            const auto* passed = has_one_action ? std::get_if<SignalForeground>(&m.actions.back()) : nullptr;
            return require(passed != nullptr && passed->signal == signal,
                           "a signal is not just passed to COMMAND");
        }
        const bool reloads = signal == SIGHUP && !received->is_hang_up;
        require(m.has<ReadTreeFile>() == reloads, "HUP, and only HUP, must reload");
        if (reloads || signal == SIGUSR1)
            return require(!m.has<ShutdownRequested>(), "the wrong signal stops supd");

        const bool waits_for_command = !m.state.foreground.shutdowns.empty();
        require(is_shutting_down(m.state) || waits_for_command, "a signal does not stop the tree");
        const bool interrupts = signal == SIGINT && (!interrupted_at_ || m.now >= *interrupted_at_ + 250ms);
        const bool kills = interrupts && std::exchange(interrupted_at_, m.now);
        require(!kills || waits_for_command || has_ended(m.state) || m.node(root_node).exit.killed,
                "a second INT does not kill the tree");
        m.each<Note>([&](const Note& note) {
            const auto* killing = note.as<note::Killing>();
            require(kills || killing == nullptr || killing->reason != note::KillReason::force,
                    "a first signal kills {}", note.name);
        });
    }

    bool command_runs_ = false;
    std::optional<Time> interrupted_at_;
};

}  // namespace

void add_shutdown_invariants(Invariants& all) {
    all.push_back(std::make_unique<CommandRunsWithinTheTree>());
    all.push_back(std::make_unique<SignalsHaveTheirEffect>());
}

}  // namespace supd::simulator
