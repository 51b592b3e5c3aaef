#include "sharing.hpp"

namespace supd::config {
namespace {

using WorkerCopies = std::unordered_map<const spec::Worker*, std::shared_ptr<const spec::Worker>>;

template <typename... Parts>
void mix(size_t& hash, const Parts&... parts) {
    ((hash = hash * 1'000'003 + std::hash<Parts>{}(parts)), ...);
}

// Workers that differ only in what this leaves out take turns in one place, which costs memory and no more.
size_t hash_of(const spec::Worker& worker) {
    const spec::Surroundings& around = worker.surroundings;
    size_t hash = 0;
    mix(hash, around.env_file, around.directory, around.inherit_env, around.stdin_open, around.user,
        around.umask, around.nice, around.output.kind, around.output.path, around.error_output.has_value(),
        around.watchdog.count(), around.limits.size(), around.fd_store, around.scratch_state,
        around.tree_file);
    mix(hash, worker.success.size(), worker.stop_signal, worker.ready.kind, worker.ready.fd,
        worker.ready.log_text, worker.ready.probe.target, worker.start_timeout.count(), worker.start_retries,
        worker.health.has_value(), worker.trap_exit, worker.on_down.signal);
    for (const auto& [name, value] : around.env) mix(hash, name, value);
    for (const spec::Listen& socket : around.listen) mix(hash, socket.address);
    for (const auto* words : {&worker.stop_command.argv, &worker.ready.probe.command.argv, &worker.links,
                              &worker.monitors, &worker.on_down.command.argv}) {
        mix(hash, words->size());
        for (const std::string& word : *words) mix(hash, word);
    }
    return hash;
}

spec::ChildPtr copy_child(const spec::Child& original, WorkerCopies& copies) {
    auto child = std::make_shared<spec::Child>(original);
    if (original.worker) {
        auto& copy = copies[original.worker.get()];
        if (!copy) copy = std::make_shared<spec::Worker>(*original.worker);
        child->worker = copy;
    } else {
        auto supervisor = std::make_shared<spec::Supervisor>(*original.supervisor);
        for (spec::ChildPtr& each : supervisor->children) each = copy_child(*each, copies);
        child->supervisor = std::move(supervisor);
    }
    return child;
}

}  // namespace

std::shared_ptr<const spec::Worker> SharedWorkers::share(spec::Worker worker) {
    auto& known = by_hash_[hash_of(worker)];
    if (!known || *known != worker) known = std::make_shared<spec::Worker>(std::move(worker));
    return known;
}

spec::Tree fresh_copy(const spec::Tree& tree) {
    WorkerCopies copies;
    return {copy_child(*tree.root, copies), copy_child(*tree.defaults, copies), tree.daemon};
}

}  // namespace supd::config
