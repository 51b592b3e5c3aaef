#pragma once

#include "command.hpp"

namespace supctl {

// Has the supctl of the machine that --host names make the same call, and ends as that does.
Result<ExitStatus> run_on_host(const Invocation& invocation);

}  // namespace supctl
