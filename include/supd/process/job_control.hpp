#pragma once

#include <sys/types.h>

#include <vector>

// COMMAND has a process group of its own, and the terminal. But the job that the user's shell knows is supd's
// group, so supd stops when COMMAND does, and continues it in turn. `command` is its pid and its group.
namespace supd::process {

// The signal that has stopped this child since the last call, or 0.
int take_stop_signal(pid_t command);

// Returns once supd has been continued. Does nothing without a terminal.
void stop_with_command(pid_t command, int signal);

// For CONT, as `fg` and `bg` send it.
void continue_command(pid_t command);

// The ancestors of `pid` that share its session. They are the shells that pass a hang-up on to it.
std::vector<pid_t> ancestors_in_session(pid_t pid);

}  // namespace supd::process
