#pragma once

#include <string>
#include <vector>

#include "supd/engine/state.hpp"
#include "supd/report/history.hpp"

namespace supd::report {

// The `result` of a `why` request: how a child came to be as it is, from the root cause on.
std::string why_json(const engine::State& state, const History& history, engine::NodeId id, Time now);

// The `text` of `why` for the child of an event. If that has left the tree, it tells of the event's cause.
std::vector<std::string> why_text(const engine::State& state, const History& history, const Event& event,
                                  Time now);

// For when root has failed: the evidence of the crash that brought it down. The events are in the log
// already. With `is_brief`, it leaves out output that has just gone to supd's stdout.
std::vector<std::string> evidence_of_root_failure(const engine::State& state, const History& history,
                                                  bool is_brief = false);

}  // namespace supd::report
