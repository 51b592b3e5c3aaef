#pragma once

#include <string>

#include "supctl/client/exit_status.hpp"

namespace supctl {

// For a call without --socket: SUPD_SOCKET, else the supd of ./supd.toml if that file exists, else the only
// one that runs.
Result<std::string> find_socket();

}  // namespace supctl
