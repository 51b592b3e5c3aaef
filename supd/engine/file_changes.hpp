#pragma once

#include "context.hpp"

// What a change of the files that a worker watches does to it.
namespace supd::engine::file_changes {

void handle(Context& ctx, const FilesChanged& event);

}  // namespace supd::engine::file_changes
