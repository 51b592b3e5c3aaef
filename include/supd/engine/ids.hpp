#pragma once

#include <cstdint>
#include <limits>

#include "supd/base/fields.hpp"

namespace supd::engine {

using NodeId = uint32_t;  // small, and reused once a child has left the tree
inline constexpr NodeId no_node = std::numeric_limits<NodeId>::max();
inline constexpr NodeId root_node = 0;

using RequestId = uint64_t;  // chosen by the caller, above State::last_request
inline constexpr RequestId no_request = 0;

using Cause = uint32_t;  // shared by all that follows from one crash or command; 0 is the boot

// One execution of a worker, from its spawn until its last process has gone. The serial number lets the
// engine drop a late event about an earlier run.
struct Run {
    NodeId node = no_node;
    uint32_t serial = 0;
    SUPD_FIELDS(node, serial);

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that the compiler compares with
    auto operator<=>(const Run&) const = default;
};

}  // namespace supd::engine
