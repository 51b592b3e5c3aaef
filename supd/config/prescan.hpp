#pragma once

#include "diagnostics.hpp"

namespace supd::config {

// Reports what toml++ would explain badly, or would spend too much stack, time or memory on.
bool prescan(uint32_t file, Diagnostics& diagnostics);

}  // namespace supd::config
