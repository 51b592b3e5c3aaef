#pragma once

#include "context.hpp"

// Spawns that wait for a shortage of processes, descriptors or memory to pass. That is no fault of the
// worker's, so it costs no restart. `start_timeout` still bounds the wait.
namespace supd::engine::postponed {

void add(Context& ctx, Run run, const std::string& error);

// The run's spawn has succeeded, or has failed for good. Gives the shortage that it had waited for, if any.
std::string remove(Context& ctx, Run run);

// The run is to stop. True if it was waiting, and so has no process: its failure then follows as an event.
bool cancel(Context& ctx, Run run);

void tick(Context& ctx);

}  // namespace supd::engine::postponed
