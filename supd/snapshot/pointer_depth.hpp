#pragma once

#include "supd/base/bounds.hpp"

namespace supd::snapshot {

// Each level of a tree takes two pointers, a spec::Child and its spec::Supervisor. The limit also ends a
// cycle.
inline constexpr size_t max_pointer_depth = 2 * (bounds::nesting + 2);

}  // namespace supd::snapshot
