#pragma once

#include "keys.hpp"

// Reads one child's table, and checks its keys against each other.
namespace supd::config {

Draft read_defaults(const Value& table, Draft inherited);
Draft read_worker(const Value& table, Draft defaults);

// With `file`, the draft is that of a worker whose `tree_file` is set.
Draft read_supervisor(const Value& table);

}  // namespace supd::config
