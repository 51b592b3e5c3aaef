#pragma once

#include "sources.hpp"

namespace supd::config {

// Reports what is allowed but is seldom meant. The sources have been assembled without an error.
void warn_of_traps(const Sources& sources, const Environment& environment, Report& report);

}  // namespace supd::config
