#pragma once

#include "supd/daemon/run.hpp"
#include "supd/engine/state.hpp"

// What a command line asks to be run.
namespace supd::daemon {

// FILE, or else the first of the usual ones that exists.
Result<std::string> tree_file(const Invocation& invocation);

// Fails unless each name of `--only` is that of a child.
Result<> check_only(const Invocation& invocation, const engine::State& state);

}  // namespace supd::daemon
