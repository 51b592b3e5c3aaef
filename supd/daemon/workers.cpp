#include "workers.hpp"

#include "supd/engine/query.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::daemon {

Workers::Workers(Host& host, Keepsakes& keepsakes, loop::Callback ended)
    : host_(host),
      keepsakes_(keepsakes),
      ended_(std::move(ended)),
      retry_timer_(host.loop, [this] { retry_postponed(); }) {
    host.processes.workers = {.exited = [this](Slot slot, const process::Exit& exit,
                                               bool remains) { exited(node_in(slot), exit, remains); },
                              .emptied = [this](Slot slot) { emptied(node_in(slot)); }};
}

Workers::~Workers() = default;

Workers::Running* Workers::find(engine::Run run) {
    return run.node < runs_.size() && runs_[run.node].serial == run.serial ? &runs_[run.node] : nullptr;
}

Workers::Running& Workers::place_of(engine::NodeId id) {
    if (id >= runs_.size()) runs_.resize(id + 1);
    return runs_[id];
}

Vigil& Workers::keep_vigil(Running& running, engine::Run run) {
    std::unique_ptr<Vigil>& vigil = running.more().vigil;
    if (!vigil) vigil = std::make_unique<Vigil>(host_, keepsakes_.store, run);
    return *vigil;
}

void Workers::follow_specs() {
    for (engine::NodeId id = 0; id < runs_.size(); ++id) {
        Running& running = runs_[id];
        if (running.serial == 0) continue;
        if (running.vigil() != nullptr || host_.state.nodes[id].spec->worker->health) {
            keep_vigil(running, {id, running.serial}).follow_spec();
        }
    }
}

Result<> Workers::signal(engine::NodeId id, int signal) {
    return host_.processes.families.signal_main(worker_slot(id), signal);
}

report::ProcessStatus Workers::live(engine::NodeId id) const {
    const Vigil* vigil = id < runs_.size() ? runs_[id].vigil() : nullptr;
    if (vigil == nullptr) return {};
    report::ProcessStatus live = vigil->live();
    const engine::Node& node = host_.state.nodes[id];
    if (node.spec->is_supervisor_process()) live.socket = protocol::child_socket(node.name);
    return live;
}

std::vector<SavedRun> Workers::save() const {
    std::vector<SavedRun> saved;
    for (engine::NodeId id = 0; id < runs_.size(); ++id) {
        const Running& running = runs_[id];
        if (running.serial == 0) continue;
        SavedRun& each = saved.emplace_back(SavedRun{.run = {id, running.serial}, .output = running.output});
        if (!running.extras) continue;
        each.error_output = running.extras->error_output;
        each.stdin_fd = running.extras->stdin_end.get();
        each.mailbox_fd = running.extras->mailbox.get();
        if (running.vigil() != nullptr) each.vigil = running.vigil()->save();
    }
    return saved;
}

Result<> Workers::restore(const SavedRun& saved) {
    Running& running = place_of(saved.run.node) = {saved.run.serial, saved.output};
    if (saved.error_output != 0) running.more().error_output = saved.error_output;
    if (saved.stdin_fd >= 0) running.more().stdin_end.reset(saved.stdin_fd);
    if (saved.mailbox_fd >= 0) running.more().mailbox.reset(saved.mailbox_fd);
    return saved.vigil ? keep_vigil(running, saved.run).restore(*saved.vigil) : Result<>{};
}

}  // namespace supd::daemon
