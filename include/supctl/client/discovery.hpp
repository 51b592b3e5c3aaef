#pragma once

#include <string>

#include "supctl/client/exit_status.hpp"

namespace supctl {

// The socket to use without --socket: SUPD_SOCKET, else that of ./supd.toml if the file exists, else that of
// the only supd that runs.
Result<std::string> find_socket();

}  // namespace supctl
