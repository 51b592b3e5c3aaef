#pragma once

#include "command.hpp"

namespace supctl {

std::string general_help();
std::string help_of(const Command& command);

// "supctl stop NAME... [OPTIONS]"
std::string usage_of(const Command& command);

}  // namespace supctl
