#include "lifecycle_hooks.hpp"

#include <csignal>
#include <set>

#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"

namespace supd::daemon {
namespace {

using engine::HookKind;

constexpr Duration pause_in_shortage = 100ms;
constexpr size_t lines_kept_of_after_exit = 10;
constexpr size_t longest_line = 400;

HelperRole role_of(HookKind kind) {
    return kind == HookKind::before_start ? HelperRole::before_start : HelperRole::after_exit;
}

std::vector<process::EnvVariable> variables_of(const engine::RunHook& action) {
    if (action.kind == HookKind::before_start) return {};
    const engine::ExitInfo& exit = action.exit;
    return {{"SUPD_REASON", printable(describe(exit))},
            exit.signal != 0 ? process::EnvVariable{"SUPD_EXIT_SIGNAL", signal_name(exit.signal)}
                             : process::EnvVariable{"SUPD_EXIT_CODE", std::to_string(exit.code)}};
}

}  // namespace

LifecycleHooks::LifecycleHooks(loop::Loop& loop, Dependencies uses)
    : uses_(std::move(uses)), retry_timer_(loop, [this] {
          for (const auto& [run, hook] : std::exchange(postponed_, {})) perform(hook.action);
      }) {}

void LifecycleHooks::perform(const engine::RunHook& action) {
    const engine::Subject& subject = action.subject;
    const spec::Worker& worker = subject.worker();
    const bool is_before_start = action.kind == HookKind::before_start;
    const auto tried = [this, action, is_before_start, asked_at = loop::now()](const Result<>& spawned) {
        const engine::Run run = action.subject.run;
        if (!spawned && spawned.error().is_shortage()) {
            postponed_[run] = {action, spawned.error().message};
            if (!retry_timer_.is_running()) retry_timer_.start(pause_in_shortage);
        }
        // It has all of its time, however long it has waited for its process.
        if (spawned && is_before_start && loop::now() - asked_at > loop::negligible_delay)
            uses_.post(engine::RunDelayed{run, action.subject.worker().start_timeout});
    };
    uses_.logs.begin_run(subject.name);
    uses_.helpers.run_hook(role_of(action.kind), subject,
                           is_before_start ? worker.before_start : worker.after_exit, forever, tried,
                           variables_of(action));
}

void LifecycleHooks::perform(const engine::StopHook& action) {
    end(action.run, HookKind::before_start, SIGTERM);
}

void LifecycleHooks::perform(const engine::KillHook& action) { end(action.run, action.kind, SIGKILL); }

void LifecycleHooks::end(engine::Run run, HookKind kind, int signal) {
    if (const auto hook = postponed_.extract(run))
        return uses_.post(engine::HookExited{run, kind, hook.mapped().shortage, false});
    uses_.helpers.end_hook(run, role_of(kind), signal);
}

void LifecycleHooks::finished(const SavedHelper& hook, const Result<>& outcome, bool was_run) {
    uses_.logs.drain(hook.output);
    uses_.logs.drain(hook.error_output);
    const HookKind kind =
        hook.role == HelperRole::before_start ? HookKind::before_start : HookKind::after_exit;
    const std::string last_line = kind == HookKind::after_exit ? keep_output_of_after_exit(hook) : "";
    std::string error = outcome ? "" : outcome.error().message;
    if (!outcome && !last_line.empty()) error += ": " + printable(last_line);
    uses_.post(engine::HookExited{hook.run, kind, std::move(error), was_run});
}

// If the run has crashed, `why` shows this output after the worker's own. Returns its last line.
std::string LifecycleHooks::keep_output_of_after_exit(const SavedHelper& hook) {
    const auto running = uses_.state.hooks.after_exits.find(hook.worker);
    if (running == uses_.state.hooks.after_exits.end() || running->second.run != hook.run) return {};
    std::vector<std::string> lines;
    for (logs::Replay rest = uses_.logs.replay_run(hook.worker, lines_kept_of_after_exit); rest.left() > 0;)
        lines.push_back(rest.take().message.substr(0, longest_line));
    if (lines.empty()) return {};
    const report::Crash* last = uses_.history.last_crash(hook.worker);
    if (last != nullptr && last->end.cause == running->second.cause && last->end.pid == running->second.pid) {
        report::Crash crash = *last;
        crash.output.insert(crash.output.end(), lines.begin(), lines.end());
        uses_.record_crash(std::move(crash));
    }
    return lines.back();
}

// A hook that is due has a process, or its action is still in the queue, or it was lost between the two.
void LifecycleHooks::resume(const journal::ActionQueue& actions) {
    const engine::State& state = uses_.state;
    std::set<engine::Run> queued;
    for (const engine::Action& action : actions.others()) {
        if (const auto* hook = std::get_if<engine::RunHook>(&action)) queued.insert(hook->subject.run);
    }
    const auto is_lost = [&](engine::Run run, HelperRole role) {
        return !queued.contains(run) && !uses_.helpers.has_hook(run, role);
    };
    for (const auto& [name, hook] : state.hooks.after_exits) {
        if (is_lost(hook.run, HelperRole::after_exit)) perform(action_of(name, hook));
    }
    for (const auto& [run, details] : state.unkillable.by_run) end(run, HookKind::before_start, SIGKILL);
    std::vector<engine::Run> never_begun;
    for (const engine::NodeId id : state.hooks.before_starts) {
        const engine::Run run = run_of(state, id);
        const bool is_starting = state.nodes[id].state == engine::ChildState::starting;
        if (!is_lost(run, HelperRole::before_start)) {
            if (!is_starting && state.nodes[id].exit.killed) end(run, HookKind::before_start, SIGKILL);
        } else if (is_starting && !state.nodes[id].spec->worker->before_start.argv.empty()) {
            perform(engine::RunHook{subject_of(state, id), HookKind::before_start});
        } else {
            never_begun.push_back(run);
        }
    }
    for (const engine::Run run : never_begun) uses_.post(engine::HookExited{run, HookKind::before_start});
}

}  // namespace supd::daemon
