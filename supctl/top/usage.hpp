#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "supctl/client/node.hpp"

namespace supctl {

struct Usage {
    double cpu = 0;       // in cores
    uint64_t memory = 0;  // resident bytes; pages that processes share count for each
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

}  // namespace supctl
