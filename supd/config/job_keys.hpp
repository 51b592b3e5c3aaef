#pragma once

#include "keys.hpp"

// `schedule`, and how it and `recycle` go with a worker's other keys.
namespace supd::config {

spec::Schedule read_schedule(const Value& value);
schema::Type schedule_schema();

// Reports the keys of this table that cannot go with those two, and overrides the ones from [defaults].
void settle_job_keys(const TomlNode& table, ParsedChild& parsed, Diagnostics& diagnostics);

}  // namespace supd::config
