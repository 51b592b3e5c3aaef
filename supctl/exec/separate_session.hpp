#pragma once

#include <sys/types.h>

#include <functional>

#include "supctl/client/exit_status.hpp"

namespace supctl {

// The first of stdout, stderr and stdin that is a terminal, or -1.
int first_terminal();

// Calls `execute` in a child that has no way to the caller's terminal, where it could type commands with
// TIOCSTI or stay behind and read the keys. A pseudo-terminal of `user`'s takes that terminal's place, and
// the other streams are passed as they are. This process relays the terminal and the signals, and ends as the
// child does. An error is returned in whichever process has it.
Error run_in_separate_session(uid_t user, const std::function<Error()>& execute);

}  // namespace supctl
