#pragma once

#include <cstddef>
#include <cstdint>

namespace supd::simulator {

struct Trial {
    uint64_t seed = 0;
    bool verbose = false;
    bool restores = false;       // from a snapshot, at random points
    bool has_daemon = false;     // else each action is performed at once, and there is no journal
    uint32_t crash_percent = 0;  // of the daemon
};

struct Outcome {
    size_t events = 0;
    size_t crashes = 0;
    size_t digest = 0;  // of all that the engine said, and that the daemon did
};

inline size_t mix(size_t digest, size_t more) { return digest * 31 + more; }

// One random tree through its whole life: boot, faults and commands, a time without faults, and shutdown.
// Throws Violation.
Outcome run(const Trial& trial);

}  // namespace supd::simulator
