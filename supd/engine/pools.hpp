#pragma once

#include "context.hpp"

// The instances of a pool: their IDs, how many of them are missing, and the order of a rolling restart.
namespace supd::engine::pools {

std::string instance_name(Context& ctx, NodeId pool, std::string_view id);

// The next number that no instance has.
std::string next_instance_id(Context& ctx, NodeId pool);

// Makes that many instances, with the lowest numbers that are free. It does not start them.
std::vector<NodeId> create_instances(Context& ctx, NodeId pool, size_t count);

// The instances that a roll replaces, in the order that it takes them. The extra ones are not among them.
std::vector<NodeId> rolling_order(Context& ctx, NodeId pool);

enum class KeepRunning : uint8_t { one, all };

// Another instance that is on its way up, if too few would be running without this one. Otherwise `no_node`.
NodeId instance_to_wait_for(Context& ctx, NodeId instance, KeepRunning others);

}  // namespace supd::engine::pools
