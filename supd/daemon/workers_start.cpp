#include <algorithm>

#include "supd/engine/query.hpp"
#include "workers.hpp"

namespace supd::daemon {
namespace {

constexpr Duration shortage_pause = 100ms;

bool may_pass(const Error& error) {
    return error.is_shortage() || error.code == ENOSPC || error.code == EDQUOT;
}

int first_free_descriptor(const process::Launch& launch) {
    int number = STDERR_FILENO + 1;
    while (std::ranges::count(launch.descriptors, number, &process::Descriptor::child) > 0) ++number;
    return number;
}

bool is_still_wanted(const engine::State& state, engine::Run run) {
    const engine::Node* node = engine::node_of(state, run);
    return node != nullptr && node->phase == engine::Phase::starting;
}

}  // namespace

void Workers::spawn(engine::Run run) {
    if (!is_still_wanted(host_.state, run))
        return host_.post(engine::SpawnFailed{run, "its turn had not come"});
    const Result<> started = start(run);
    if (started) return;
    if (may_pass(started.error())) return postpone(run, started.error());
    host_.post(engine::SpawnFailed{run, started.error().message});
}

Result<> Workers::start(engine::Run run) {
    Result<process::Launch> launch = launch_of_worker(host_, run.node);
    if (!launch) return launch.error();

    Running running{run.serial};
    LentEnds lent;
    if (Result<> connected = connect(run, running, *launch, lent); !connected) return connected;
    const Result<pid_t> pid = host_.processes.spawn(worker_slot(run.node), std::move(*launch));
    if (!pid) return pid.error();

    const Running& placed = place_of(run.node) = std::move(running);
    host_.post(engine::Spawned{run, *pid});
    if (Vigil* vigil = placed.vigil()) vigil->begin({placed.output, placed.extras->error_output});
    return {};
}

Result<> Workers::connect(engine::Run run, Running& running, process::Launch& launch, LentEnds& lent) {
    const engine::Node& node = host_.state.nodes[run.node];
    const spec::Worker& worker = *node.spec->worker;
    if (Result<> handed = keepsakes_.hand_to(node, launch); !handed) return handed;

    const Result<OutputStreams> output = connect_output(host_, node, launch, lent);
    if (!output) return output.error();
    running.output = output->out;
    if (output->error != 0) running.more().error_output = output->error;

    if (worker.exec_context.stdin_open) {
        Result<UniqueFd> end = connect_input(STDIN_FILENO, launch, lent);
        if (!end) return end.error();
        running.more().stdin_end = std::move(*end);
    }
    if (Vigil::is_needed_by(worker)) {
        if (Result<> prepared = keep_vigil(running, run).prepare(launch, lent); !prepared) return prepared;
    }
    if (worker.receives_messages()) {
        const int number = first_free_descriptor(launch);
        Result<UniqueFd> end = connect_input(number, launch, lent);
        if (!end) return end.error();
        running.more().mailbox = std::move(*end);
        launch.set_env("SUPD_EVENTS_FD", std::to_string(number));
    }
    return {};
}

// A shortage is no fault of the worker's, so it costs no restart. `start_timeout` still bounds the wait.
void Workers::postpone(engine::Run run, const Error& shortage) {
    if (postponed_.empty()) {
        host_.logs.log(fmt::format("{} has to wait: {}; supd keeps trying", host_.state.nodes[run.node].name,
                                   shortage.message));
        retry_timer_.start(shortage_pause);
    }
    postponed_.push_back({run, shortage.message});
}

void Workers::retry_postponed() {
    constexpr int most_at_once = 32;
    for (int count = 0; count < most_at_once && !postponed_.empty(); ++count) {
        const engine::Run run = postponed_.front().run;
        if (!is_still_wanted(host_.state, run)) {
            cancel_postponed(run);
            continue;
        }
        const Result<> started = start(run);
        postponed_.pop_front();
        if (started) continue;
        if (may_pass(started.error())) {
            if (started.error().code == EMFILE || started.error().code == ENFILE) host_.free_descriptor();
            postponed_.push_back({run, started.error().message});
            return retry_timer_.start(shortage_pause);
        }
        host_.post(engine::SpawnFailed{run, started.error().message});
    }
    if (!postponed_.empty()) retry_timer_.start(0s);
}

bool Workers::cancel_postponed(engine::Run run) {
    const auto found = std::ranges::find(postponed_, run, &Postponed::run);
    if (found == postponed_.end()) return false;
    host_.post(engine::SpawnFailed{run, found->cause});
    postponed_.erase(found);
    return true;
}

}  // namespace supd::daemon
