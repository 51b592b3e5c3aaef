#pragma once

#include "supd/engine/state.hpp"
#include "supd/snapshot/spec.hpp"

// Include this header wherever a part of the engine's state, or one of its events, is saved.
namespace supd::snapshot {

// Loading refuses a state that the engine could not have been in.
void fields(Archive& a, engine::State& state);

// The released format has "by_hand" for `by_user`.
void fields(Archive& a, engine::ExitReason& reason);

}  // namespace supd::snapshot
