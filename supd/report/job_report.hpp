#pragma once

#include <string>
#include <vector>

#include "supd/base/json_writer.hpp"
#include "supd/engine/state.hpp"

// What `status` and `why` say of a worker with a schedule or with `recycle`. They add nothing for any other.
namespace supd::report {

void write_job_fields(JsonWriter& json, const engine::State& state, engine::NodeId id);

void describe_job(const engine::State& state, engine::NodeId id, Time now, std::vector<std::string>& lines);

}  // namespace supd::report
