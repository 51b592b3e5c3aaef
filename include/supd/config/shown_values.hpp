#pragma once

#include <map>
#include <string>

namespace supd::config {

// Reads back the table that `to_toml` has written. A value inside a table or an array has a key such as
// "output.file" or "command.0".
std::map<std::string, std::string> shown_values(std::string toml);

}  // namespace supd::config
