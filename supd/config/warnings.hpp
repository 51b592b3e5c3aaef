#pragma once

#include "sources.hpp"

namespace supd::config {

// Reports what is allowed but is seldom meant. The sources have been assembled without an error.
void add_warnings(const Sources& sources, const Environment& environment, Diagnostics& diagnostics);

}  // namespace supd::config
