#pragma once

#include "supctl/client/daemon.hpp"

namespace supctl {

// Takes over the terminal until the user quits, or supd has gone.
Result<ExitStatus> show_top(const Daemon& daemon);

}  // namespace supctl
