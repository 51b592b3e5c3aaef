#pragma once

#include <string>
#include <vector>

#include "supd/engine/state.hpp"
#include "supd/report/history.hpp"

// How a child came to be as it is, from the root cause on.
namespace supd::report {

// Printable lines.
std::vector<std::string> why_text(const engine::State& state, const History& history, engine::NodeId id,
                                  Time now);

// The `result` of a `why` request.
std::string why_json(const engine::State& state, const History& history, engine::NodeId id, Time now);

}  // namespace supd::report
