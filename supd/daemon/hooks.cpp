#include "hooks.hpp"

#include "supd/base/text.hpp"
#include "supd/engine/policy.hpp"

namespace supd::daemon {

void Hooks::perform(const engine::RunStopCommand& action) {
    const engine::Subject& worker = action.subject;
    workers_.perform(engine::StopChecks{worker.run});
    // It has no timeout of its own, since it is killed with the worker.
    helpers_.run_hook(HelperRole::stop_command, worker, worker.worker().stop_command, forever);
    workers_.perform(engine::SendSignal{worker.run, SIGCONT});  // a suspended worker could not answer it
}

void Hooks::perform(const engine::Deliver& action) {
    const spec::OnDown& on_down = action.to.worker().on_down;
    if (on_down.signal != 0) {
        if (const Result<> sent = workers_.signal(action.to.run, on_down.signal); !sent)
            log_on_down_failure(action.to.name, sent.error());
    }
    if (on_down.command.argv.empty()) return;
    const engine::ExitMessage& message = action.message;
    helpers_.run_hook(HelperRole::on_down, action.to, on_down.command, engine::grace_period(*action.to.spec),
                      {{"SUPD_EVENT", message.from_link ? "EXIT" : "DOWN"},
                       {"SUPD_EVENT_NAME", message.name},
                       {"SUPD_EVENT_PID", message.pid != 0 ? std::to_string(message.pid) : ""},
                       {"SUPD_EVENT_REASON", printable(message.reason)}});
}

void Hooks::finished(const SavedHelper& hook, const Result<>& outcome, bool was_run) {
    if (hook.role == HelperRole::stop_command) {
        post_(engine::StopCommandExited{hook.run, outcome ? "" : outcome.error().message, was_run});
    } else if (!outcome) {
        log_on_down_failure(hook.worker, outcome.error());
    }
}

void Hooks::log_on_down_failure(const std::string& name, const Error& error) {
    logs_.log(fmt::format("the on_down of {} failed: {}", name, error.message));
}

}  // namespace supd::daemon
