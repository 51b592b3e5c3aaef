#pragma once

#include "settings.hpp"
#include "supd/process/reaper.hpp"

namespace supd::daemon {

bool has_terminal();

// Whether this HUP means that supd's terminal has gone, and is no call for a reload.
bool is_hang_up(const process::ReceivedSignal& hup, const Settings& settings);

}  // namespace supd::daemon
