#include "worker_resources.hpp"

#include "supd/engine/query.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::daemon {

void WorkerResources::open_sockets(const engine::State& state) {
    for (const engine::Node& node : state.nodes) {
        if (!node.spec || !node.spec->worker || !node.spec->autostart) continue;
        const spec::ExecContext& exec_context = node.spec->worker->exec_context;
        if (exec_context.listen.empty()) continue;
        has_opened_sockets_ = true;
        // An earlier step may yet make its directory. If not, the worker's own start reports the error.
        std::ignore = sockets_.acquire(exec_context, engine::instance_id(node), node.name);
    }
}

void WorkerResources::close_unused_sockets(const engine::State& state) {
    if (!has_opened_sockets_) return;
    std::set<std::string> keys;
    const auto keep = [&](const spec::Child& child, std::string_view instance) {
        if (!child.worker) return;
        for (const spec::Listen& listen : child.worker->exec_context.listen) {
            keys.insert(process::ListenSockets::key_of(listen, instance));
        }
    };
    for (const engine::Node& node : state.nodes) {
        if (!node.spec) continue;
        keep(*node.spec, engine::instance_id(node));
        if (!node.spec->is_pool()) continue;
        // A pool that is down has no instances, but they will be back.
        const uint32_t absent = engine::is_up(node) ? 0 : node.spec->supervisor->instances;
        for (uint32_t id = 0; id <= absent; ++id) {
            spec::walk(*node.spec, [&](const spec::Child& below) { keep(below, std::to_string(id)); });
        }
    }
    sockets_.close_all_except(keys);
}

Result<> WorkerResources::pass_to(const engine::Subject& subject, process::Launch& launch) {
    const spec::ExecContext& exec_context = subject.worker().exec_context;
    has_opened_sockets_ |= !exec_context.listen.empty();
    auto passed = sockets_.acquire(exec_context, subject.instance(), subject.name);
    if (!passed) return passed.error();
    if (exec_context.fd_store == 0) store.drop(subject.name);  // a reload may have taken the key away
    store.drop_hung_up(subject.name);
    std::ranges::copy(store.of(subject.name), std::back_inserter(*passed));
    process::pass_descriptors(launch, *passed);
    if (!exec_context.scratch_state) return {};
    const Result<std::string> directory = directories().acquire(subject.name, launch.identity);
    if (!directory) return directory.error();
    launch.set_env("SUPD_STATE_DIR", *directory);
    return {};
}

void WorkerResources::set_aside(const std::string& worker) {
    store.drop(worker);
    if (!directories_) return;
    if (const auto kept = directories_->set_aside(worker)) {
        logs_.log(fmt::format("{} will start with no saved state; its last is in {}", worker, *kept));
    }
}

void WorkerResources::drop(const std::string& worker) {
    store.drop(worker);
    if (directories_) directories_->drop(worker);
}

process::ScratchDirectories& WorkerResources::directories() {
    if (directories_) return *directories_;
    const Result<std::string> runtime = protocol::runtime_directory();
    return directories_.emplace(daemon_id_, state_dir_, runtime ? *runtime : "");
}

SavedResources WorkerResources::save() const {
    return {sockets_.save(), store.save(), directories_ ? directories_->save() : process::SavedDirectories{}};
}

void WorkerResources::restore(const SavedResources& saved) {
    sockets_.restore(saved.sockets);
    has_opened_sockets_ = !saved.sockets.empty();
    store.restore(saved.stored);
    if (!saved.directories.roots.empty()) directories().restore(saved.directories);
}

}  // namespace supd::daemon
