#pragma once

#include "schema.hpp"
#include "value.hpp"

namespace supd::config {

std::vector<std::string> read_watch(const Value& value);
schema::Type watch_schema();

}  // namespace supd::config
