#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace supctl {

// Does what the words after the program's name ask, and gives the exit status.
int run(const std::vector<std::string>& words, std::string_view release);

}  // namespace supctl
