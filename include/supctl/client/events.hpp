#pragma once

#include <string>
#include <vector>

#include "supctl/client/daemon.hpp"

namespace supctl {

// Streams the events of these children and of all below them, also inside supervisor processes, beginning
// with the last `recent` of them all. With no address, it streams those of `top` itself.
Result<std::string> ask_for_events(const Daemon& top, const std::vector<std::string>& addresses,
                                   uint32_t recent, const StreamHandlers& handlers);

}  // namespace supctl
