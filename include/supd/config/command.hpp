#pragma once

#include "supd/base/result.hpp"
#include "supd/config/substitution.hpp"
#include "supd/spec/worker.hpp"

namespace supd::config {

// Turns a string command into an argv that behaves as sh would. Plain words and quotes run with no shell. If
// a single command needs one, the shell execs it. Substituted values are passed as arguments, so no shell
// parses them. `Template{text}` is a line with no such values.
Result<spec::Command> parse_command(const Template& line);

// The program that must exist for a command to run: the first one that it runs, if that is known, or else its
// shell.
std::string program_of(const spec::Command& command);

}  // namespace supd::config
