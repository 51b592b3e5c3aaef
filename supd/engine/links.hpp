#pragma once

#include "context.hpp"

// Links and monitors.
namespace supd::engine::links {

// A child has just come down: tells its monitors and, after an abnormal exit, stops its linked workers.
void propagate_exit(Context& ctx, NodeId id);

// `supctl link`, or `unlink`. It lasts until either worker exits.
void set_user_link(Context& ctx, NodeId a, NodeId b, bool linked);

}  // namespace supd::engine::links
