#pragma once

#include <string>

#include "supctl/client/exit_status.hpp"

namespace supctl {

// The socket to use without --socket: SUPD_SOCKET, else that of the nearest supd.toml here or above, else
// that of the only supd that runs. A supd that is PID 1 is taken where those find none.
Result<std::string> find_socket();

}  // namespace supctl
