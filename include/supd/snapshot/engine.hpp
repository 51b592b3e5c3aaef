#pragma once

#include "supd/engine/state.hpp"
#include "supd/snapshot/spec.hpp"

namespace supd::snapshot {

// Loading refuses a state that the engine could not have been in.
void fields(Archive& a, engine::State& state);

void fields(Archive& a, engine::ExitInfo& end);
void fields(Archive& a, engine::Note& note);

// Its node may be any number: see engine::node_of.
void fields(Archive& a, engine::Run& run);

}  // namespace supd::snapshot
