#include "reload_commands.hpp"

#include <vector>

#include "supd/engine/query.hpp"

namespace supd::daemon {

void ReloadCommands::perform(const engine::RunReloadCommand& action) {
    const engine::Run run = action.subject.run;
    const spec::Worker& worker = action.subject.worker();
    if (worker.reload_command.argv.empty()) return finish(run, "the tree file no longer has it");
    const auto timed_out = [this, run, limit = worker.start_timeout] {
        finish(run, "it did not end within the start_timeout of " + format_duration(limit));
    };
    // After a crash, the action may still be in the queue when `resume` has run the command.
    const auto [entry, is_new] = running_.try_emplace(run, loop_, timed_out);
    if (!is_new) return;
    entry->second.timeout.start(worker.start_timeout);
    const auto answered = [this, run](const Result<std::string>& answer) {
        finish(run, answer ? "" : answer.error().message);
    };
    entry->second.helper =
        helpers_.query(action.subject, worker.reload_command, answered, HelperProcesses::Keep::end);
}

void ReloadCommands::finish(engine::Run run, std::string error) {
    const auto is_killed_on_return = running_.extract(run);
    post_(engine::ReloadCommandExited{run, std::move(error)});
}

void ReloadCommands::resume(const engine::State& state) {
    std::vector<engine::Subject> workers;
    workers.reserve(state.reload_commands.size());
    for (const auto& [id, request] : state.reload_commands) workers.push_back(subject_of(state, id));
    for (const engine::Subject& worker : workers) perform(engine::RunReloadCommand{worker});
}

}  // namespace supd::daemon
