#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"

namespace supd {

// Accepts "TERM", "sigterm", "RTMIN+3" or "15".
Result<int> parse_signal(std::string_view text);

// The names have no "SIG" prefix.
std::string signal_name(int signal);
std::vector<std::string> signal_names();

}  // namespace supd
