#pragma once

#include "context.hpp"

// Instances that belong to one run of a worker. The link between the two is in links.cpp.
namespace supd::engine::owners {

// Gives the instance to the run that `owner` has now. `order` rises from one call to the next.
void add(Context& ctx, NodeId instance, NodeId owner, Cause order);

// Nothing starts this instance again, and it leaves the tree once it is down.
void give_up(Context& ctx, NodeId instance);

// A child has just come down. Stops and removes the instances that its run has owned.
void run_ended(Context& ctx, NodeId id);

// An instance has just come down. If its owner is failing, a restart would only use up the pool's limit.
void instance_ended(Context& ctx, NodeId id);

}  // namespace supd::engine::owners
