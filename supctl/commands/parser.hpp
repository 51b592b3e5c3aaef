#pragma once

#include "command.hpp"

namespace supctl {

// `words` are the arguments before any "--", without the command's name.
Result<std::vector<Invocation::Argument>> parse_arguments(const Command& command,
                                                          std::vector<std::string> words);

}  // namespace supctl
