#pragma once

#include "schema.hpp"
#include "supd/spec/tree.hpp"
#include "value.hpp"

namespace supd::config {

std::map<int, spec::SignalAction> read_signals(const Value& value);
schema::Type signals_schema();

}  // namespace supd::config
