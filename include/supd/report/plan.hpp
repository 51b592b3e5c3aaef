#pragma once

#include <string>
#include <string_view>

#include "supd/base/result.hpp"
#include "supd/engine/state.hpp"

// What a crash or a command would do, found by running a copy of the engine forward.
// Both give the JSON object that is the `result` of a `plan` request.
namespace supd::report {

Result<std::string> plan_json(const engine::State& state, Time now, request::PlanAction action,
                              std::string_view name);

// The same for a tree file, as if it had just come up.
Result<std::string> plan_of_file(const std::string& path, request::PlanAction action, std::string_view name);

}  // namespace supd::report
