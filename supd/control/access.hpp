#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace supd::control {

enum class Access : uint8_t { none, read, full };

// By the credentials that the client had when it connected.
Access access_of(int connection, std::optional<gid_t> read_group);

}  // namespace supd::control
