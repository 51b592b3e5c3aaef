#pragma once

#include "supd/base/journald.hpp"
#include "supd/base/result.hpp"
#include "supd/daemon/run.hpp"

namespace supd::daemon {

// For when there are no logs yet. Gives `status` back.
inline int print_error(const Error& error, int status = exit_failure) {
    journald::print_error("supd: " + error.message);
    return status;
}

}  // namespace supd::daemon
