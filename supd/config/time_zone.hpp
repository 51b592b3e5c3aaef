#pragma once

#include <string>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/spec/schedule.hpp"

namespace supd::config {

// The offsets from UTC that a zone such as "Europe/Berlin" has until the year 2100. An empty name is the
// machine's zone. It changes TZ for a moment, so the process must have no other thread.
Result<std::vector<spec::UtcOffset>> offsets_of_zone(const std::string& name);

}  // namespace supd::config
