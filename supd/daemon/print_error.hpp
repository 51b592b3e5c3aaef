#pragma once

#include <unistd.h>

#include <tuple>

#include "supd/base/files.hpp"
#include "supd/base/result.hpp"
#include "supd/daemon/run.hpp"

namespace supd::daemon {

// For when there are no logs yet. Gives `status` back.
inline int print_error(const Error& error, int status = exit_failure) {
    std::ignore = write_all(STDERR_FILENO, "supd: " + error.message + "\n");
    return status;
}

}  // namespace supd::daemon
