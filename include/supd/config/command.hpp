#pragma once

#include "supd/base/result.hpp"
#include "supd/config/substitution.hpp"
#include "supd/spec/worker.hpp"

namespace supd::config {

// What runs a string command as sh would. Plain words and quotes need no shell, a single command takes the
// place of the shell that it needs, and no shell parses the values. `Template{text}` is a line without any.
Result<spec::Command> parse_command(const Template& line);

// The program that a command has to find: the one that it execs, if that is plain to see, or else its shell.
std::string program_of(const spec::Command& command);

}  // namespace supd::config
