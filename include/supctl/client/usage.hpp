#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "supctl/client/daemon.hpp"

namespace supctl {

struct Usage {
    double cpu = 0;       // in cores
    uint64_t memory = 0;  // resident bytes; pages that processes share count for each
    Duration cpu_time{};  // of the current run
};

// Reads /proc for what each worker's family uses. A supervisor uses what all below it do.
class UsageMeter {
public:
    // By node. CPU is the average since the last call.
    std::vector<std::optional<Usage>> measure(const Tree& tree);

private:
    std::unordered_map<pid_t, uint64_t> ticks_;  // of each family, by its main process
    Time measured_;
};

// If supd is in another PID namespace, its pids name unrelated processes in this /proc.
bool shares_pids_with(const Daemon& daemon);

// Fills in `memory_bytes` and `cpu_time` for each node that has a process.
Result<> add_usage(const Daemon& daemon, Tree& tree);

}  // namespace supctl
