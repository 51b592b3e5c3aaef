#pragma once

#include <set>

#include "supd/engine/state.hpp"
#include "supd/logs/logs.hpp"

namespace supd::daemon {

// Has the log files with `clear_at_boot` cleared, once for each time that their worker joins the tree.
class ClearedLogs {
public:
    ClearedLogs(const engine::State& state, logs::Logs& logs) : state_(state), logs_(logs) {}

    void clear_those_of_new_workers();
    void resume() { take_new_files(); }  // after an upgrade or a recovery
    void forget(const std::string& worker) { workers_.erase(worker); }

private:
    std::vector<const spec::Output*> take_new_files();

    const engine::State& state_;
    logs::Logs& logs_;
    std::set<std::string> workers_;
};

}  // namespace supd::daemon
