#include "keepsakes.hpp"

#include "supd/engine/query.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::daemon {

Keepsakes::Keepsakes(Host& host) : host_(host) {}

void Keepsakes::open_sockets() {
    for (const engine::Node& node : host_.state.nodes) {
        if (!node.spec || !node.spec->worker || !node.spec->autostart) continue;
        const spec::ExecContext& exec_context = node.spec->worker->exec_context;
        if (exec_context.listen.empty()) continue;
        has_opened_sockets_ = true;
        // An earlier step may yet make its directory. If not, the worker's own start reports the error.
        std::ignore = sockets_.acquire(exec_context, engine::instance_id(node), node.name);
    }
}

void Keepsakes::close_unused_sockets() {
    if (!has_opened_sockets_) return;
    std::set<std::string> keys;
    const auto keep = [&](const spec::Child& child, std::string_view instance) {
        if (!child.worker) return;
        for (const spec::Listen& listen : child.worker->exec_context.listen) {
            keys.insert(process::ListenSockets::key_of(listen, instance));
        }
    };
    for (const engine::Node& node : host_.state.nodes) {
        if (!node.spec) continue;
        keep(*node.spec, engine::instance_id(node));
        if (!node.spec->is_pool()) continue;
        // A pool that is down has no instances, but they will be back.
        const uint32_t absent = engine::is_up(node) ? 0 : node.spec->supervisor->instances;
        for (uint32_t id = 0; id <= absent; ++id) {
            spec::walk(*node.spec, [&](const spec::Child& below) { keep(below, std::to_string(id)); });
        }
    }
    sockets_.keep_only(keys);
}

Result<> Keepsakes::hand_to(const engine::Node& node, process::Launch& launch) {
    const spec::ExecContext& exec_context = node.spec->worker->exec_context;
    has_opened_sockets_ |= !exec_context.listen.empty();
    auto passed = sockets_.acquire(exec_context, engine::instance_id(node), node.name);
    if (!passed) return passed.error();
    if (exec_context.fd_store == 0) store.drop(node.name);  // a reload may have taken the key away
    store.drop_hung_up(node.name);
    std::ranges::copy(store.of(node.name), std::back_inserter(*passed));
    process::pass_descriptors(launch, *passed);
    if (!exec_context.scratch_state) return {};
    const Result<std::string> directory = directories().acquire(node.name, launch.identity);
    if (!directory) return directory.error();
    launch.set_env("SUPD_STATE_DIR", *directory);
    return {};
}

void Keepsakes::set_aside(const std::string& worker) {
    store.drop(worker);
    // When root gives up supd ends, and the directories go with it.
    if (!directories_ || host_.state.over) return;
    if (const auto kept = directories_->set_aside(worker)) {
        host_.logs.log(fmt::format("{} will start with no saved state; its last is in {}", worker, *kept));
    }
}

void Keepsakes::drop(const std::string& worker) {
    store.drop(worker);
    if (directories_) directories_->drop(worker);
}

process::ScratchDirectories& Keepsakes::directories() {
    if (directories_) return *directories_;
    const Result<std::string> runtime = protocol::runtime_directory();
    return directories_.emplace(host_.setting.daemon_id(), host_.tree.daemon.state_dir,
                                runtime ? *runtime : "");
}

SavedKeepsakes Keepsakes::save() const {
    return {sockets_.save(), store.save(), directories_ ? directories_->save() : process::SavedDirectories{}};
}

void Keepsakes::restore(const SavedKeepsakes& saved) {
    sockets_.restore(saved.sockets);
    has_opened_sockets_ = !saved.sockets.empty();
    store.restore(saved.stored);
    if (!saved.directories.roots.empty()) directories().restore(saved.directories);
}

}  // namespace supd::daemon
