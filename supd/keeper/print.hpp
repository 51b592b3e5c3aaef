#pragma once

#include <string>

#include "supd/base/journald.hpp"

namespace supd::keeper {

inline void print(const std::string& message) { journald::print_error("supd: " + message); }

}  // namespace supd::keeper
