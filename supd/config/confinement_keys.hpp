#pragma once

#include <string>
#include <vector>

#include "value.hpp"

// Each result is sorted and has no duplicates, so that another order in the file is no change.
namespace supd::config {

std::vector<std::string> read_capabilities(const Value& value);
std::vector<std::string> read_writable(const Value& value);

}  // namespace supd::config
