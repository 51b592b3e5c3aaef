#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"
#include "workers.hpp"

namespace supd::daemon {
namespace {

// Even with every byte escaped the line then stays within PIPE_BUF, so it is written whole or not at all.
constexpr size_t reason_bytes = 500;

const char* kind_of(const engine::Deliver& message) { return message.from_link ? "EXIT" : "DOWN"; }

}  // namespace

std::string message_json(const engine::Deliver& message) {
    return fmt::format(R"({{"event": "{}", "name": {}, "pid": {}, "reason": {}}})", kind_of(message),
                       json_quote(message.name), message.pid != 0 ? std::to_string(message.pid) : "null",
                       json_quote(message.reason.substr(0, reason_bytes)));
}

void Workers::deliver(const engine::Deliver& message) {
    const Running* running = find(message.to);
    const engine::Node* listener = engine::node_of(host_.state, message.to);
    if (running == nullptr || listener == nullptr || !engine::is_up(*listener)) return;
    if (running->extras && running->extras->mailbox) write_to_mailbox(*running->extras, *listener, message);
    const spec::OnDown& on_down = listener->spec->worker->on_down;
    Result<> done;
    if (on_down.signal != 0) done = signal(message.to.node, on_down.signal);
    if (!on_down.command.argv.empty()) done = run_on_down(*listener, message);
    if (!done)
        host_.logs.log(fmt::format("the on_down of {} failed: {}", listener->name, done.error().message));
}

void Workers::write_to_mailbox(Extras& extras, const engine::Node& listener, const engine::Deliver& message) {
    const std::string line = message_json(message) + "\n";
    const bool is_full = ::write(extras.mailbox.get(), line.data(), line.size()) < 0 && errno == EAGAIN;
    const spec::OnDown& on_down = listener.spec->worker->on_down;
    const bool is_told_otherwise = on_down.signal != 0 || !on_down.command.argv.empty();
    if (is_full && !extras.mailbox_overflowed && !is_told_otherwise) {
        host_.logs.log(fmt::format(
            "{} does not read $SUPD_EVENTS_FD, which is full; its messages are dropped until it does",
            listener.name));
    }
    extras.mailbox_overflowed = is_full;
}

Result<> Workers::run_on_down(const engine::Node& listener, const engine::Deliver& message) {
    Result<process::Launch> launch =
        launch_of_errand(host_, listener, listener.spec->worker->on_down.command);
    if (!launch) return launch.error();
    launch->set_env("SUPD_EVENT", kind_of(message));
    launch->set_env("SUPD_EVENT_NAME", message.name);
    launch->set_env("SUPD_EVENT_PID", message.pid != 0 ? std::to_string(message.pid) : "");
    launch->set_env("SUPD_EVENT_REASON", printable(message.reason));
    LentEnds lent;
    if (const auto output = connect_output(host_, listener, *launch, lent); !output) return output.error();
    const spec::Shutdown& shutdown = listener.spec->shutdown;
    return host_.errands.run_unattended(
        std::move(*launch), shutdown.brutal_kill ? spec::Shutdown{}.timeout : shutdown.timeout,
        [this, name = listener.name](const Result<std::string>& outcome) {
            if (!outcome)
                host_.logs.log(fmt::format("the on_down of {} failed: {}", name, outcome.error().message));
        });
}

}  // namespace supd::daemon
