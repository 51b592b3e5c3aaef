#pragma once

#include "keys.hpp"

// Reads one child's table, and checks its keys against each other.
namespace supd::config {

ParsedChild read_defaults(const Value& table, ParsedChild inherited);
ParsedChild read_worker(const Value& table, ParsedChild defaults);

// With `file`, the result is that of a worker whose `tree_file` is set.
ParsedChild read_supervisor(const Value& table, const spec::DaemonEnv& daemon_env);

}  // namespace supd::config
