// `before_start`, `after_exit`, and changes of the main process.

#include "invariant.hpp"

namespace supd::simulator {
namespace {

// A worker is spawned only after a before_start of the same run has succeeded, and that runs once.
class BeforeStartComesFirst : public Invariant {
    void after(const Transition& m) override {
        if (const auto* exited = m.event_as<HookExited>();
            exited != nullptr && exited->kind == HookKind::before_start)
            succeeded_[exited->run] = exited->error.empty();
        m.each<RunHook>([&](const RunHook& hook) {
            if (hook.kind != HookKind::before_start) return;
            require(succeeded_.emplace(hook.subject.run, false).second, "the before_start of {} runs twice",
                    hook.subject.name);
        });
        m.each<Spawn>([&](const Spawn& spawn) {
            const Subject& subject = spawn.subject;
            // A reload may give the hook to a run that is past that point.
            const bool is_allowed =
                succeeded_.emplace(subject.run, subject.worker().before_start.argv.empty()).first->second;
            require(is_allowed, "{} is spawned, though its before_start has not succeeded", subject.name);
        });
    }

    std::map<Run, bool> succeeded_;
};

// An after_exit follows each run that had a process. The next start and supd's exit wait for it, 10 s at
// most.
class AfterExitFollowsEachRun : public Invariant {
    struct Running {
        Run run;
        Time earliest_kill;
        Time latest_kill;
    };

    void after(const Transition& m) override {
        for (auto& [name, hook] : running_) hook.latest_kill = m.delayed(hook.latest_kill);
        if (const auto* exited = m.event_as<HookExited>();
            exited != nullptr && exited->kind == HookKind::after_exit)
            std::erase_if(running_, [&](const auto& each) { return each.second.run == exited->run; });
        for (const Action& action : m.actions) note_action(m, action);
        require(owed_.empty(), "a run has ended, and its after_exit does not follow");
        for (const auto& [name, hook] : running_)
            require(m.now <= hook.latest_kill, "the after_exit of {} runs on", name);
    }

    void note_action(const Transition& m, const Action& action) {
        if (const auto* note = std::get_if<Note>(&action)) {
            const auto* ended = note->as<note::Ended>();
            if (ended != nullptr && ended->exit.main_exited && !note->spec->worker->after_exit.argv.empty())
                owed_.insert(note->name);
        } else if (const auto* hook = std::get_if<RunHook>(&action)) {
            const std::string& name = hook->subject.name;
            require(!running_.contains(name), "a hook of {} runs beside its after_exit", name);
            if (hook->kind != HookKind::after_exit) return;
            require(owed_.erase(name) == 1, "the after_exit of {} follows no run", name);
            running_[name] = {hook->subject.run, m.now + 1s, m.now + 10s};
        } else if (const auto* kill = std::get_if<KillHook>(&action)) {
            if (kill->kind == HookKind::after_exit) note_kill(m, kill->run);
        } else if (const auto* spawn = std::get_if<Spawn>(&action)) {
            require(!running_.contains(spawn->subject.name), "{} starts beside its after_exit",
                    spawn->subject.name);
        }
        require(!std::holds_alternative<Finished>(action) || running_.empty(),
                "supd exits before an after_exit");
    }

    void note_kill(const Transition& m, Run run) {
        const auto hook =
            std::ranges::find_if(running_, [&](const auto& each) { return each.second.run == run; });
        require(hook != running_.end(), "an after_exit that does not run is killed");
        require(m.now >= hook->second.earliest_kill + (is_shutting_down(m.state) ? 0s : 9s),
                "the after_exit of {} is killed before its time", hook->first);
        running_.erase(hook);
    }

    void at_rest(const State&) override { require(running_.empty(), "an after_exit runs for ever"); }

    std::set<std::string> owed_;
    std::map<std::string, Running> running_;
};

// No worker is ready before its pid file has named a process. Between two main processes, nothing is done to
// the family, and nothing to the main one.
class MainProcessIsKnown : public Invariant {
    void after(const Transition& m) override {
        if (const auto* exited = m.event_as<Exited>()) without_main_.insert(exited->run);
        if (const auto* found = m.event_as<MainFound>()) {
            require(!swept_.contains(found->run), "a process takes over after the sweep has begun");
            require(m.node(found->run.node).pid == found->pid,
                    "the pid of the new main process is not shown");
            without_main_.erase(found->run);
            named_.insert(found->run);
        }
        m.each<Sweep>(
            [&](const Sweep& sweep) { require(swept_.insert(sweep.run).second, "a family is swept twice"); });
        m.each<RunStopCommand>([&](const RunStopCommand& command) {
            require(!without_main_.contains(command.subject.run),
                    "the stop_command of {} has no main process", command.subject.name);
        });
        m.each<Note>([&](const Note& note) {
            if (note.as<note::Ready>() == nullptr || !note.spec->worker) return;
            const NodeId id = find(m.state, note.name);
            require(note.spec->worker->exec_context.pid_file.empty() || id == no_node ||
                        named_.contains(run_of(m.state, id)),
                    "{} is ready before its pid_file has named a process", note.name);
        });
    }

    void at_rest(const State& state) override {
        for (const Run run : without_main_)
            require(node_of(state, run) == nullptr, "{} has no main process", state.nodes[run.node].name);
    }

    std::set<Run> without_main_;
    std::set<Run> named_;
    std::set<Run> swept_;
};

}  // namespace

void add_hook_invariants(Invariants& all) {
    all.push_back(std::make_unique<BeforeStartComesFirst>());
    all.push_back(std::make_unique<AfterExitFollowsEachRun>());
    all.push_back(std::make_unique<MainProcessIsKnown>());
}

}  // namespace supd::simulator
