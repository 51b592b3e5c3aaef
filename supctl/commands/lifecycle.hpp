#pragma once

#include "command.hpp"

namespace supctl {

// `reload NAME...`
Result<ExitStatus> reload_workers(const Invocation& invocation);

}  // namespace supctl
