#pragma once

#include "outcome.hpp"

// Starts or stops processes all at once, and waits as supervisord does. The outcomes are in the order in
// which they came about.
namespace supctl::supervisorctl {

// A start is over when the process is running, or when its first try has failed.
Result<Outcomes> start_processes(Session& session, const Processes& processes);

Result<Outcomes> stop_processes(Session& session, const Processes& processes);

// Whether a stop has something to do. A process that has ended by itself, or is ending, may otherwise be
// restarted.
bool needs_stop(const Process& process);

}  // namespace supctl::supervisorctl
