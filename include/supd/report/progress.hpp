#pragma once

#include <string>

#include "supd/engine/state.hpp"

namespace supd::report {

// What a command that is under way is waiting for: "db to be ready".
std::string waiting_for(const engine::State& state, engine::RequestId request, Time now);

}  // namespace supd::report
