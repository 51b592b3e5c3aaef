#pragma once

#include <cstddef>

#include "supd/base/time.hpp"
#include "supd/process/family_tag.hpp"

// Both of these block, and return as soon as nothing is left.
namespace supd::process {

// Reading every process's environment is slow, so it is done only on a sign that a supd was killed.
enum class SearchDepth : uint8_t { quick, thorough };

// Ends what a killed supd on the same socket left running: TERM, then KILL after `grace`. Returns how many
// processes there were. Call it once the socket is ours and before any spawn, never after an upgrade.
// Does nothing as PID 1, or with no socket.
size_t clear_leftovers(const DaemonId& self, SearchDepth depth, Duration grace = 3s);

// As PID 1, before exiting: TERM and CONT to all else in the namespace, reaping for up to `grace`.
// Returns whether all have gone. Does nothing for any other pid.
bool end_namespace(Duration grace = 5s);

}  // namespace supd::process
