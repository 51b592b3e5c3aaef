#pragma once

#include <string>

#include "supctl/client/daemon.hpp"

namespace supctl {

// Joins stdin and stdout to the terminal of a `tty` worker, until Ctrl-\ or the worker's exit, and returns
// which it was, in words. It leaves the terminal and the signal handlers as it found them, so a caller that
// uses ncurses needs only `endwin` before and a refresh after. A signal that ends it is raised again.
Result<std::string> attach_to_worker(const ResolvedName& worker);

}  // namespace supctl
