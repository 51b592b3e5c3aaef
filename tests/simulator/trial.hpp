#pragma once

#include <cstddef>
#include <cstdint>

namespace supd::simulator {

struct Trial {
    uint64_t seed = 0;
    bool verbose = false;
    bool restores = false;  // from a snapshot, at random points
};

struct Outcome {
    size_t events = 0;
    size_t digest = 0;  // of all that the engine said
};

// One random tree through its whole life: boot, faults and commands, a time without faults, and shutdown.
// Throws Violation.
Outcome run(const Trial& trial);

}  // namespace supd::simulator
