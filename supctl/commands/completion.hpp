#pragma once

#include "command.hpp"

namespace supctl {

// What the last of `words`, a command line after "supctl", could become: a line for each candidate, with a
// tab before its description. The line ":files" leaves it to the shell.
std::string complete(std::vector<std::string> words);

}  // namespace supctl
