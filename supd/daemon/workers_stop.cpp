#include "supd/engine/query.hpp"
#include "workers.hpp"

namespace supd::daemon {
namespace {

// A stop command usually ends just after its worker. It must not run on beside the worker's successor.
constexpr Duration stop_command_afterlife = 1s;

}  // namespace

void Workers::stop(engine::Run run) {
    const Running* running = cancel_postponed(run) ? nullptr : find(run);
    if (running == nullptr) return;
    if (Vigil* vigil = running->vigil()) vigil->stand_down();
    const engine::Node& node = host_.state.nodes[run.node];
    if (node.end.main_exited) return;
    if (node.spec->worker->stop_command.argv.empty()) return send_stop_signal(run);
    if (const Result<> started = run_stop_command(run); !started) {
        host_.logs.log(fmt::format("the stop_command of {} could not be run, so it gets its stop_signal: {}",
                                   node.name, started.error().message));
        send_stop_signal(run);
    }
}

void Workers::send_stop_signal(engine::Run run) {
    const engine::Node& node = host_.state.nodes[run.node];
    Result<> sent = signal(run.node, node.spec->worker->stop_signal);
    if (sent) sent = signal(run.node, SIGCONT);
    if (!sent) host_.logs.log(fmt::format("cannot stop {}: {}", node.name, sent.error().message));
}

Result<> Workers::run_stop_command(engine::Run run) {
    const engine::Node& node = host_.state.nodes[run.node];
    Result<process::Launch> launch = launch_of_errand(host_, node, node.spec->worker->stop_command);
    if (!launch) return launch.error();
    LentEnds lent;
    if (const auto output = connect_output(host_, node, *launch, lent); !output) return output.error();
    // It has no timeout of its own, since it is killed with the worker.
    auto ticket = host_.errands.run(std::move(*launch), forever, [this, run](const auto& outcome) {
        if (!outcome && !find(run)->extras->held_exit) {
            host_.logs.log(fmt::format("the stop_command of {} failed, so it gets its stop_signal: {}",
                                       host_.state.nodes[run.node].name, outcome.error().message));
            send_stop_signal(run);
        }
        stop_command_over(run);
    });
    if (!ticket) return ticket.error();
    find(run)->more().stop_command = std::move(*ticket);
    return signal(run.node, SIGCONT);
}

void Workers::stop_command_over(engine::Run run) {
    Extras& extras = *find(run)->extras;
    extras.stop_command.reset();
    extras.hold_timer.reset();
    if (const auto exit = std::exchange(extras.held_exit, std::nullopt)) report_exit(*exit);
}

void Workers::sweep(engine::Run run) {
    if (find(run) != nullptr) host_.processes.families.sweep(worker_slot(run.node));
}

void Workers::kill(engine::Run run) {
    const Running* running = cancel_postponed(run) ? nullptr : find(run);
    if (running == nullptr) return;
    if (Vigil* vigil = running->vigil()) vigil->stand_down();
    host_.processes.families.kill(worker_slot(run.node));
    if (running->extras) stop_command_over(run);
}

void Workers::drain_output(const Running& running) {
    host_.logs.drain(running.output);
    if (running.extras) host_.logs.drain(running.extras->error_output);
}

// What it said last comes first: that may be its readiness, or the cause of its end.
void Workers::exited(engine::NodeId id, const process::Exit& exit, bool family_remains) {
    Running& running = runs_[id];
    const engine::Run run{id, running.serial};
    engine::Exited event{run, static_cast<uint8_t>(exit.code), static_cast<uint8_t>(exit.signal),
                         family_remains};
    drain_output(running);
    if (Vigil* vigil = running.vigil()) {
        vigil->drain();
        vigil->stand_down();
        event.detail = vigil->last_word();
    }
    if (running.extras && running.extras->stop_command) {
        running.extras->held_exit = std::move(event);
        running.extras->hold_timer.emplace(host_.loop, [this, run] { stop_command_over(run); })
            .start(stop_command_afterlife);
        return;
    }
    report_exit(event);
    ended_();
}

void Workers::report_exit(const engine::Exited& exit) {
    if (!exit.family_remains) runs_[exit.run.node] = {};
    host_.post(exit);
}

void Workers::emptied(engine::NodeId id) {
    Running& running = runs_[id];
    drain_output(running);
    if (running.extras && running.extras->held_exit) {
        running.extras->held_exit->family_remains = false;
        return;
    }
    const engine::Run run{id, running.serial};
    running = {};
    host_.post(engine::Swept{run});
    ended_();
}

}  // namespace supd::daemon
