#pragma once

#include "report.hpp"

namespace supd::config {

// Reports what toml++ would explain badly, or would spend too much stack, time or memory on.
bool is_fit_to_parse(uint32_t file, Report& report);

}  // namespace supd::config
