#pragma once

#include <optional>

#include "supd/probes/attempt.hpp"

namespace supd::probes {

// Starts a tcp, unix or http probe. A null PendingOperation means that the probe has succeeded already.
Result<std::unique_ptr<PendingOperation>> start_socket_probe(loop::Loop& loop, const ProbeTarget& target,
                                                             ResultCallback done);

bool needs_lookup(const ProbeTarget& target);

// Success for a 2xx or 3xx status, otherwise an Error. Returns nothing while `response` is too short to tell.
std::optional<Result<>> parse_http_status(std::string_view response);

}  // namespace supd::probes
