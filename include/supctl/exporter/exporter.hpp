#pragma once

#include <functional>
#include <string>

#include "supctl/client/daemon.hpp"

namespace supctl {

// Serves /metrics and /healthz on "IP:PORT", or on ":PORT" of every IPv4 address, until a signal ends the
// process. `timeout` limits the wait for supd in each HTTP request.
Result<ExitStatus> serve_metrics(const Daemon& daemon, const std::string& address, Duration timeout,
                                 const std::function<void()>& on_listening);

}  // namespace supctl
