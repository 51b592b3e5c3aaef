#pragma once

#include "diagnostics.hpp"

namespace supd::config {

// Rejects text that toml++ would explain badly, or would spend too much stack, time or memory on. Returns
// whether the file may be parsed.
bool prescan(uint32_t file, Diagnostics& diagnostics);

}  // namespace supd::config
