#include "socket_users.hpp"

#include "supd/engine/query.hpp"
#include "supd/process/listen_sockets.hpp"

namespace supd::daemon {
namespace {

void insert_socket_keys(const spec::Child& top, uint32_t instance, std::set<std::string>& keys) {
    spec::walk(top, [&](const spec::Child& child) {
        if (!child.worker) return;
        for (const spec::Listen& listen : child.worker->exec_context.listen) {
            keys.insert(process::ListenSockets::key_of(listen, std::to_string(instance)));
        }
    });
}

}  // namespace

std::set<std::string> SocketUsers::scan(const engine::State& state) {
    *this = {};
    scanned_root_ = state.nodes[engine::root_node].spec;
    std::set<std::string> keys;
    for (const engine::Node& node : state.nodes) {
        if (!node.spec) continue;
        if (node.spec->worker) add(node.name, *node.spec, engine::instance_id(node));
        if (!node.spec->is_pool()) continue;
        insert_socket_keys(*node.spec, 0, pool_keys_);
        // A pool that is down has no instances, but they will be back.
        const uint32_t absent = engine::is_up(node) ? 0 : node.spec->supervisor->instances;
        for (uint32_t id = 1; id <= absent; ++id) insert_socket_keys(*node.spec, id, keys);
    }
    keys.insert(pool_keys_.begin(), pool_keys_.end());
    for (const auto& [key, count] : user_counts_) keys.insert(key);
    return keys;
}

void SocketUsers::add(const std::string& worker, const spec::Child& spec, std::string_view instance) {
    // Only a reload changes a worker's sockets, and a scan follows it.
    if (uses_.contains(worker)) return;
    for (const spec::Listen& listen : spec.worker->exec_context.listen) {
        std::string key = process::ListenSockets::key_of(listen, instance);
        ++user_counts_[key];
        const bool is_shared = listen.address.find(spec::instance_placeholder) == std::string::npos;
        uses_[worker].push_back({std::move(key), !instance.empty() && is_shared});
    }
}

void SocketUsers::remove(const std::string& worker) {
    const auto removed = uses_.extract(worker);
    if (removed.empty()) return;
    for (Use& use : removed.mapped()) {
        if (--user_counts_.at(use.key) > 0) continue;
        user_counts_.erase(use.key);
        released_.emplace_back(worker, std::move(use));
    }
}

std::optional<std::vector<std::string>> SocketUsers::take_unused(const engine::State& state) {
    // The instances of a stopped pool leave with no `remove`. A scan now and then finds their sockets.
    constexpr size_t nodes_scanned_per_call = 32;
    if (++calls_since_scan_ * nodes_scanned_per_call >= state.nodes.size()) return std::nullopt;
    if (scanned_root_.lock() != state.nodes[engine::root_node].spec) return std::nullopt;
    std::vector<std::string> keys;
    for (auto& [worker, use] : std::exchange(released_, {})) {
        if (user_counts_.contains(use.key)) continue;
        const bool is_back = engine::find(state, worker) != engine::no_node;
        if (is_back || use.is_shared_by_pool || pool_keys_.contains(use.key)) return std::nullopt;
        keys.push_back(std::move(use.key));
    }
    return keys;
}

}  // namespace supd::daemon
