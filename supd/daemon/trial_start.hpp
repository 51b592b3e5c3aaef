#pragma once

#include "supd/config/config.hpp"

namespace supd::daemon {

// The options for `supd --check` and `reload --dry-run`. Each worker goes through the steps of a real start,
// short of running its program or leaving anything behind. That may block.
config::Options check_options(bool in_container, Pipes pipes, config::Mode mode);

}  // namespace supd::daemon
