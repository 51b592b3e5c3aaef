#pragma once

#include "command.hpp"

namespace supctl {

// Runs the same command with the supctl on the machine that --host names, and returns its exit status.
Result<ExitStatus> run_on_host(const Invocation& invocation);

}  // namespace supctl
