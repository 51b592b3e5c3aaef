#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace supctl {

// Runs the command in `words`, the arguments after the program's name, and returns the exit status.
int run_command_line(const std::vector<std::string>& words, std::string_view release);

}  // namespace supctl
