#pragma once

#include "keys.hpp"

// The keys that say how children start: `start_retries` and `parallel`.
namespace supd::config {

spec::StartRetries read_start_retries(const Value& value);
schema::Type start_retries_schema();

spec::Parallel read_parallel(const Value& value);
schema::Type parallel_schema();

// Once a worker's table has been read: refuses what contradicts `stay_down`.
void settle_start_keys(const TomlNode& table, ParsedChild& parsed, Diagnostics& diagnostics);

}  // namespace supd::config
