#pragma once

#include "supd/base/result.hpp"

// `supd --detach`. The process that the user started only waits, and its child becomes supd.
namespace supd::daemon {

// Returns only in the child, which has a session of its own, with the descriptor for `let_caller_return`.
// Until then its stderr is collected for the parent to print. Signals must be blocked.
Result<int> detach();

// The parent exits 0, and supd holds none of the caller's streams any more. It can be called again.
void let_caller_return(int detach_fd);

}  // namespace supd::daemon
