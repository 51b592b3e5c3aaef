#pragma once

#include <string>
#include <string_view>

#include "supd/spec/tree.hpp"

namespace supd::config {

// A child's table, as a tree file would have it. Keys that are unset or off are left out. `instance` fills in
// ${instance:id}, unless it is empty.
std::string to_toml(const spec::Child& child, std::string_view instance = {});

}  // namespace supd::config
