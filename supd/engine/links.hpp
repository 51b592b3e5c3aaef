#pragma once

#include "context.hpp"

// Links and monitors.
namespace supd::engine::links {

// A child has just come down: tells its monitors and, after an abnormal exit, stops its linked workers.
void propagate_exit(Context& ctx, NodeId id);

// If one of the two owns the other, links or unlinks them for as long as that is so, and returns true.
bool set_owner_link(Context& ctx, NodeId a, NodeId b, bool linked);

// `supctl link`, or `unlink`. It lasts until either worker exits.
void set_user_link(Context& ctx, NodeId a, NodeId b, bool linked);

}  // namespace supd::engine::links
