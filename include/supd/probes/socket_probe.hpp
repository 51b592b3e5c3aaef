#pragma once

#include <optional>

#include "supd/probes/attempt.hpp"

namespace supd::probes {

// Begins a tcp, unix or http probe. A null Pending means that it has succeeded already.
Result<std::unique_ptr<Pending>> start_socket_probe(loop::Loop& loop, const Target& target, Done done);

bool needs_lookup(const Target& target);

// What the start of an HTTP response says of the server, or nothing while it is too short to tell.
std::optional<Result<>> parse_http_status(std::string_view response);

}  // namespace supd::probes
