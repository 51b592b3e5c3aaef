#include "hooks.hpp"

#include "supd/base/text.hpp"
#include "supd/engine/policy.hpp"

namespace supd::daemon {

void Hooks::perform(const engine::RunStopCommand& action) {
    const engine::Run run = action.subject.run;
    workers_.perform(engine::StopChecks{run});
    const Result<> started = run_stop_command(action.subject);
    if (!started) post_(engine::StopCommandExited{run, started.error().message, false});
}

Result<> Hooks::run_stop_command(const engine::Subject& subject) {
    Result<process::Launch> launch = launcher_.for_helper(subject, subject.worker().stop_command);
    if (!launch) return launch.error();
    ChildEnds ends;
    if (const auto output = launcher_.connect_output(subject, *launch, ends); !output) return output.error();
    const auto finished = [this, run = subject.run](const Result<std::string>& outcome) {
        stop_commands_.erase(run);
        post_(engine::StopCommandExited{run, outcome ? "" : outcome.error().message});
    };
    // It has no timeout of its own, since it is killed with the worker.
    auto handle = helpers_.run(HelperProcesses::Purpose::effect, std::move(*launch), forever, finished);
    if (!handle) return handle.error();
    stop_commands_[subject.run] = std::move(*handle);
    workers_.perform(engine::SendSignal{subject.run, SIGCONT});  // a suspended worker could not answer it
    return {};
}

void Hooks::perform(const engine::Deliver& action) {
    const spec::OnDown& on_down = action.to.worker().on_down;
    Result<> done;
    if (on_down.signal != 0) done = workers_.signal(action.to.run, on_down.signal);
    if (!on_down.command.argv.empty()) done = run_on_down(action);
    if (!done) log_on_down_failure(action.to.name, done.error());
}

Result<> Hooks::run_on_down(const engine::Deliver& action) {
    const engine::ExitMessage& message = action.message;
    Result<process::Launch> launch = launcher_.for_helper(action.to, action.to.worker().on_down.command);
    if (!launch) return launch.error();
    launch->set_env("SUPD_EVENT", message.from_link ? "EXIT" : "DOWN");
    launch->set_env("SUPD_EVENT_NAME", message.name);
    launch->set_env("SUPD_EVENT_PID", message.pid != 0 ? std::to_string(message.pid) : "");
    launch->set_env("SUPD_EVENT_REASON", printable(message.reason));
    ChildEnds ends;
    if (const auto output = launcher_.connect_output(action.to, *launch, ends); !output)
        return output.error();
    return helpers_.run_detached(std::move(*launch), engine::grace_period(*action.to.spec),
                                 [this, name = action.to.name](const Result<std::string>& outcome) {
                                     if (!outcome) log_on_down_failure(name, outcome.error());
                                 });
}

void Hooks::log_on_down_failure(const std::string& name, const Error& error) {
    logs_.log(fmt::format("the on_down of {} failed: {}", name, error.message));
}

}  // namespace supd::daemon
