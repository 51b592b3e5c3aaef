#include "hooks.hpp"

#include "supd/base/text.hpp"
#include "supd/engine/policy.hpp"

namespace supd::daemon {
namespace {

constexpr Duration retry_time = 100ms;

std::vector<process::EnvVariable> variables_of(const engine::ExitMessage& message) {
    return {{"SUPD_EVENT", message.from_link ? "EXIT" : "DOWN"},
            {"SUPD_EVENT_NAME", message.name},
            {"SUPD_EVENT_PID", message.pid != 0 ? std::to_string(message.pid) : ""},
            {"SUPD_EVENT_REASON", printable(message.reason)},
            {"SUPD_EVENT_MISSED", std::to_string(message.missed)}};
}

}  // namespace

Hooks::Hooks(loop::Loop& loop, PostEvent post, logs::Logs& logs, HelperProcesses& helpers, Workers& workers,
             MessageQueues& messages, Timeouts& timeouts)
    : post_(std::move(post)),
      logs_(logs),
      helpers_(helpers),
      workers_(workers),
      messages_(messages),
      timeouts_(timeouts),
      retry_timer_(loop, [this] {
          for (const engine::Run run : std::exchange(held_by_shortage_, {})) run_next_on_down(run);
      }) {}

void Hooks::perform(const engine::RunStopCommand& action) {
    const engine::Subject& worker = action.subject;
    workers_.perform(engine::StopChecks{worker.run});
    // It has no timeout of its own, since it is killed with the worker.
    helpers_.run_hook(HelperRole::stop_command, worker, worker.worker().stop_command, forever,
                      [this, run = worker.run](const Result<>&) { timeouts_.stop_began(run); });
    workers_.perform(engine::SendSignal{worker.run, SIGCONT});  // a suspended worker could not answer it
}

void Hooks::perform(const engine::Deliver& action) {
    const spec::OnDown& on_down = action.to.worker().on_down;
    if (on_down.signal != 0) {
        if (const Result<> sent = workers_.signal(action.to.run, on_down.signal); !sent)
            log_on_down_failure(action.to.name, sent.error());
    }
    if (on_down.command.argv.empty()) return;
    const bool is_first = messages_.find({action.to.run, MessageChannel::on_down}) == nullptr;
    messages_.push(MessageChannel::on_down, action);
    if (is_first) run_next_on_down(action.to.run);
}

// A message leaves its queue only once its command has a process. The next does not wait for that to exit.
void Hooks::run_next_on_down(engine::Run run) {
    const QueueKey key{run, MessageChannel::on_down};
    const MessageQueue* queue = messages_.find(key);
    if (queue == nullptr) return;
    const auto tried = [this, key](const Result<>& spawned) {
        if (!spawned && spawned.error().is_shortage()) {
            held_by_shortage_.push_back(key.first);
            if (!retry_timer_.is_running()) retry_timer_.start(retry_time);
            return;
        }
        spawned ? messages_.pop_spawned(key) : messages_.pop(key);
        run_next_on_down(key.first);
    };
    const engine::Subject& to = queue->to;
    helpers_.run_hook(HelperRole::on_down, to, to.worker().on_down.command, engine::grace_period(*to.spec),
                      tried, variables_of(queue->messages.front()));
}

void Hooks::resume() {
    for (const auto& [key, queue] : messages_.save()) {
        if (key.second == MessageChannel::on_down) run_next_on_down(key.first);
    }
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
