#pragma once

#include <string>

#include "supd/engine/state.hpp"
#include "supd/report/history.hpp"

namespace supd::report {

// The `result` of a `why` request: how a child came to be as it is, from the root cause on.
std::string why_json(const engine::State& state, const History& history, engine::NodeId id, Time now);

}  // namespace supd::report
