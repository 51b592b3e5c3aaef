#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "supd/engine/state.hpp"

namespace supd::daemon {

// Which workers name which `listen` sockets, so that removing one worker need not read the whole tree.
class SocketUsers {
public:
    // Reads the whole tree, and returns the keys of the sockets that it names.
    std::set<std::string> scan(const engine::State& state);

    void add(const std::string& worker, const spec::Child& spec, std::string_view instance);
    void remove(const std::string& worker);

    // The keys that have lost their last user since the last call, or nothing if only a `scan` can tell.
    std::optional<std::vector<std::string>> take_unused(const engine::State& state);

private:
    struct Use {
        std::string key;
        bool is_shared_by_pool = false;
    };

    std::map<std::string, std::vector<Use>> uses_;  // by worker
    std::map<std::string, size_t> user_counts_;     // by key
    std::set<std::string> pool_keys_;               // a pool keeps these with no instances
    std::vector<std::pair<std::string, Use>> released_;
    std::weak_ptr<const spec::Child> scanned_root_;
    size_t calls_since_scan_ = 0;
};

}  // namespace supd::daemon
