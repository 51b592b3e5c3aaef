#pragma once

#include <cstdint>

#include "supd/control/listener.hpp"

namespace supd::control {

// `operate` adds to `read` what controls the tree file's children, and nothing that runs a command of the
// client's choice.
enum class Access : uint8_t { none, read, operate, full };

// By the credentials that the client had when it connected.
Access access_of(int connection, const SavedListener& listener);

}  // namespace supd::control
