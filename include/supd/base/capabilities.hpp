#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"

namespace supd {

// Bit N stands for capability N.
using Capabilities = uint64_t;

// Accepts "NET_BIND_SERVICE" or "cap_net_bind_service", and returns the set of that one.
Result<Capabilities> parse_capability(std::string_view text);

// The names are in upper case, and have no "CAP_" prefix.
std::vector<std::string> capability_names(Capabilities set);

struct OwnCapabilities {
    Capabilities effective = 0;
    Capabilities permitted = 0;
};

Result<OwnCapabilities> own_capabilities();
Capabilities own_bounding_set();

// Takes all others out of the effective, permitted and inheritable sets of this thread.
Result<> keep_only_capabilities(Capabilities kept);

}  // namespace supd
