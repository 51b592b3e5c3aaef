#pragma once

#include <functional>

#include "errands.hpp"
#include "processes.hpp"
#include "setting.hpp"
#include "supd/engine/state.hpp"
#include "supd/logs/logs.hpp"

namespace supd::daemon {

// What the daemon lends to its parts.
struct Host {
    loop::Loop& loop;
    logs::Logs& logs;
    Processes& processes;
    Errands& errands;
    const Setting& setting;
    const spec::Tree& tree;
    const engine::State& state;
    // The engine takes it at once, and its actions are carried out later, so this calls nobody back.
    std::function<void(const engine::Event&)> post;
    // Closes a client that has been idle for a while, if there is one.
    loop::Callback free_descriptor;
};

}  // namespace supd::daemon
