#pragma once

#include "schema.hpp"
#include "supd/spec/tree.hpp"
#include "value.hpp"

// The values that are tables or arrays, each with its type for the schema.
namespace supd::config {

spec::Ready read_ready(const Value& value);
schema::Type ready_schema();

spec::Health read_health(const Value& value);
schema::Type health_schema();

spec::Output read_output(const Value& value);
schema::Type output_schema();

spec::Output read_log_file(const Value& value);
schema::Type log_file_schema();

spec::OnDown read_on_down(const Value& value);
schema::Type on_down_schema();

spec::Backoff read_backoff(const Value& value);
schema::Type backoff_schema();

spec::Shutdown read_shutdown(const Value& value);
schema::Type shutdown_schema();

std::vector<spec::Limit> read_limits(const Value& value);
schema::Type limits_schema();

std::vector<spec::Listen> read_listen(const Value& value);

}  // namespace supd::config
