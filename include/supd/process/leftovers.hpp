#pragma once

#include <cstddef>

#include "supd/base/time.hpp"
#include "supd/process/family_tag.hpp"

// Both functions block, and return as soon as no process is left.
namespace supd::process {

// `thorough` also reads every process's environment. That is slow, so use it only when there is a sign that
// the previous supd was killed.
enum class SearchDepth : uint8_t { quick, thorough };

// Ends the processes that a killed supd on the same socket left running: TERM, then KILL after `grace`.
// Returns how many there were. Call it after binding the socket and before any spawn, and never after an
// upgrade. Does nothing as PID 1, or with no socket.
size_t kill_leftovers(const DaemonId& self, SearchDepth depth, Duration grace = 3s);

// Sends TERM and CONT to every other process in the PID namespace, and reaps for up to `grace`. Returns
// whether all have exited. Call it before exiting. Does nothing unless supd is PID 1.
bool terminate_pid_namespace(Duration grace = 5s);

}  // namespace supd::process
