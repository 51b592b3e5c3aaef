#pragma once

#include <functional>

#include "supd/engine/events.hpp"

namespace supd::daemon {

// Gives the engine an event. Its actions are queued, so the call never comes back into the part that makes
// it.
using PostEvent = std::function<void(const engine::Event&)>;

}  // namespace supd::daemon
