#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace supctl {

// Does what the words after the program's name ask, and gives the exit status.
int run_command_line(const std::vector<std::string>& words, std::string_view release);

}  // namespace supctl
