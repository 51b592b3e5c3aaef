#pragma once

#include "context.hpp"

namespace supd::engine::callers {

// Stops and removes the instance that the caller was following, unless that has ended.
void handle(Context& ctx, const CallerLeft& event);

}  // namespace supd::engine::callers
