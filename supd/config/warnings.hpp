#pragma once

#include "sources.hpp"

namespace supd::config {

// Reports settings that are valid but probably a mistake. The sources must have been assembled without an
// error.
void add_warnings(const Sources& sources, const Environment& environment, Diagnostics& diagnostics);

}  // namespace supd::config
