#pragma once

#include "supd/process/reaper.hpp"

namespace supd::daemon {

bool has_terminal();

// Whether this HUP means that supd's terminal has gone, and is no call for a reload.
bool is_hang_up(const process::ReceivedSignal& hup, bool had_terminal);

}  // namespace supd::daemon
