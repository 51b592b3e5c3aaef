#pragma once

#include <span>

// supd under the name `supervisord`: that program's command line, and what it does to its own process before
// it runs anything. The daemon then runs an ordinary tree.
namespace supd::supervisord {

// Whether supd has been called by that name. The check that an upgrade asks for is supd's own under any name.
bool is_called(std::span<char*> arguments);

// Gives the exit status.
int run(std::span<char*> arguments);

}  // namespace supd::supervisord
