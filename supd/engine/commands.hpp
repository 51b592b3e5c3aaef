#pragma once

#include "context.hpp"

// Checks a command, and turns it into tasks.
namespace supd::engine::commands {

// A command that is refused has changed nothing.
void handle(Context& ctx, const Command& command);

}  // namespace supd::engine::commands
