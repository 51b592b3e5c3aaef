#pragma once

#include <cstdint>

#include "supd/base/enums.hpp"
#include "supd/base/result.hpp"

namespace supd::process {

SUPD_ENUM(Controller, memory, cpu, pids);

// What the kernel is to enforce for one family. The fields are as in spec::ExecContext.
struct FamilyLimits {
    uint64_t memory_max = 0;
    uint32_t cpu_max = 0;
    uint32_t processes_max = 0;

    bool any() const { return memory_max != 0 || cpu_max != 0 || processes_max != 0; }
};

// What the kernel has counted in a family's cgroup.
struct OomEvents {
    uint64_t kills = 0;
    bool has_memory_max = false;  // then one kill takes the whole family
    bool reached_limit = false;
};

// Fails if no supd could have the controller on this machine or in this container, however it were started.
Result<> check_machine_has(Controller controller);

}  // namespace supd::process
