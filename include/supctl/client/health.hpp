#pragma once

#include <string>
#include <vector>

#include "supctl/client/daemon.hpp"

namespace supctl {

struct Problem {
    std::string name;
    std::string state;
    std::string reason;
    std::string json;  // the whole object, as the protocol has it
};

// The reasons why `names`, or the whole tree, are not healthy, including those inside supervisor processes.
Result<std::vector<Problem>> find_problems(const Daemon& daemon, const std::vector<std::string>& names = {});

// "healthy", or a line for each problem.
std::string health_text(const std::vector<Problem>& problems);
std::string health_json(const std::vector<Problem>& problems);

}  // namespace supctl
