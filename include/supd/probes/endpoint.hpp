#pragma once

#include <sys/socket.h>

#include <optional>
#include <vector>

#include "supd/probes/attempt.hpp"
#include "supd/spec/address.hpp"

namespace supd::probes {

struct Endpoint {
    sockaddr_storage storage{};
    socklen_t size = 0;

    const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&storage); }
    sockaddr* address() { return reinterpret_cast<sockaddr*>(&storage); }
};

using Endpoints = std::vector<Endpoint>;

// A path, or "@name" for an abstract socket.
Result<Endpoint> unix_endpoint(std::string_view path);

// Handles a numeric host and localhost. Returns nothing for any other name, which needs `start_lookup`.
std::optional<Endpoints> endpoints_without_lookup(const spec::HostPort& server);

// Resolves the host on a new thread, and calls `found` from the loop. `found` may destroy the
// PendingOperation.
Result<std::unique_ptr<PendingOperation>> start_lookup(loop::Loop& loop, const spec::HostPort& server,
                                                       std::function<void(Result<Endpoints>)> found);

}  // namespace supd::probes
