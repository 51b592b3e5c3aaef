#pragma once

#include <optional>
#include <string>

#include "supctl/client/exit_status.hpp"

namespace supctl {

// The socket to use without --socket: SUPD_SOCKET, else that of the nearest supd.toml here or above, else
// that of the only supd that runs. A supd that is PID 1 is taken where those find none.
Result<std::string> find_socket();

// That of the supd, of any user, that runs just this file. `file` is a real path.
std::optional<std::string> find_socket_of(const std::string& file);

}  // namespace supctl
