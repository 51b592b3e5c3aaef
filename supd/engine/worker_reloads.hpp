#pragma once

#include "context.hpp"

// `supctl reload NAME`: a worker's `reload_command`, and then its `reload_signal`.
namespace supd::engine::worker_reloads {

void begin(Context& ctx, RequestId request, NodeId id);
void handle(Context& ctx, const ReloadCommandExited& event);

// A reload command does not outlive its worker.
void worker_is_down(Context& ctx, NodeId id);

}  // namespace supd::engine::worker_reloads
