#pragma once

#include "supd/engine/state.hpp"

namespace supd::engine {

// Whether all that the engine takes for granted between two events is so: that each index leads somewhere,
// that each queue and count agrees with the nodes, and that the nodes agree with root's spec.
// Safe on any state whose specs are sound.
Result<> check_consistency(const State& state);

}  // namespace supd::engine
