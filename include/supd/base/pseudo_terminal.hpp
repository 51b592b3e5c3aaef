#pragma once

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd {

struct PseudoTerminal {
    UniqueFd master;  // non-blocking
    UniqueFd slave;   // the end that a program takes for its terminal
};

// Neither end becomes the caller's controlling terminal, and both are close-on-exec.
Result<PseudoTerminal> open_pseudo_terminal();

}  // namespace supd
