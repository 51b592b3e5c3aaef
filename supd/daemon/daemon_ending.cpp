#include "daemon.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/daemon/run.hpp"
#include "supd/report/why.hpp"
#include "terminal.hpp"

namespace supd::daemon {
namespace {

constexpr Duration usual_time_for_command = 10s;

}  // namespace

void Daemon::on_signal(const process::ReceivedSignal& received) {
    const int signal = received.signal;
    if (command_.is_alive()) return command_.pass_on(signal);
    const bool hung_up = signal == SIGHUP && is_hang_up(received, setting_.had_terminal);
    if (signal == SIGHUP && !hung_up) return on_hup();
    if (!hung_up && signal != SIGTERM && signal != SIGINT && signal != SIGQUIT) return;

    const bool force = signal == SIGINT && std::exchange(was_interrupted_, true);
    const engine::Node& root = engine_.state().nodes[engine::root_node];
    const bool is_under_way = engine_.state().shutting_down || !shutdowns_after_command_.empty();
    if (is_under_way && (force ? root.end.killed : signal != SIGINT)) return;
    std::string story = fmt::format("got {}; stopping the tree", signal_name(signal));
    if (signal == SIGINT)
        story = force ? "got INT again; killing the tree" : story + " (another INT kills it)";
    if (hung_up) story = "the terminal has hung up; stopping the tree";
    shut_down({.request = new_request_id(), .force = force, .story = story});
}

void Daemon::on_hup() {
    if (const auto reloaded = reload(new_request_id(), false, "told by HUP"); !reloaded) {
        logs_.log("got HUP, but cannot reload:\n" + reloaded.error().message);
    }
    for (engine::NodeId id = 0; id < engine_.state().nodes.size(); ++id) {
        const engine::Node& node = engine_.state().nodes[id];
        if (node.phase != engine::Phase::running || !node.spec->is_supervisor_process()) continue;
        if (const Result<> sent = workers_.signal(id, SIGHUP); !sent) logs_.log(sent.error().message);
    }
}

// COMMAND goes first, since it may need the workers while it ends.
void Daemon::shut_down(engine::Command command) {
    command.verb = engine::Command::Verb::shutdown;
    superior_.tell("STOPPING=1");
    if (!command_.has_processes()) return post(command);
    stop_command(command.force);
    shutdowns_after_command_.push_back(std::move(command));
}

void Daemon::stop_command(bool force) {
    const Duration timeout = tree_.daemon.shutdown_timeout;
    if (!command_.is_being_ended()) logs_.log(fmt::format("stopping {} with TERM", setting_.command.front()));
    command_.stop(force ? 0s : timeout == forever ? usual_time_for_command : timeout);
}

void Daemon::command_ended() {
    if (!tree_end_) {
        shut_down({.request = new_request_id(),
                   .story = fmt::format("{} has ended with status {}; stopping the tree",
                                        setting_.command.front(), command_.status().value_or(exit_failure))});
    }
    for (const engine::Command& command : std::exchange(shutdowns_after_command_, {})) post(command);
    next_turn_.schedule();
}

int Daemon::exit_status() const {
    if (!tree_end_) return exit_failure;
    if (tree_end_->why == engine::ExitReason::auto_shutdown && tree_end_->code != 0) return tree_end_->code;
    if (is_failure(*tree_end_)) return exit_failure;
    const int of_command = command_.status().value_or(0);
    return of_command == 0 && tree_end_->killed ? exit_failure : of_command;
}

void Daemon::say_last_words() {
    if (!tree_end_) return logs_.log("exiting with status 1, though KILL has not ended every process");
    if (!is_failure(*tree_end_)) {
        if (tree_end_->killed)
            logs_.log(fmt::format("exiting with status {}: root had to be killed", exit_status()));
        return;
    }
    superior_.tell("STATUS=" + printable(tree_end_->detail));
    if (tree_end_->why != engine::ExitReason::auto_shutdown) {
        logs_.log(join(report::why_text(engine_.state(), history_, engine::root_node, loop::now()), "\n"));
    }
    logs_.log(fmt::format("exiting with status {}: root {}", exit_status(), describe(*tree_end_)));
}

}  // namespace supd::daemon
