#pragma once

#include "command.hpp"

namespace supctl {

// `spawn --wait`: prints the instance's output, and gives its exit status.
Result<ExitStatus> spawn_and_wait(const Invocation& invocation, const Daemon& daemon,
                                  const request::Spawn& spawn);

}  // namespace supctl
