#pragma once

#include "context.hpp"

// What a worker's processes report, and its timeouts.
namespace supd::engine::worker {

void handle(Context& ctx, const Spawned& event);
void handle(Context& ctx, const SpawnFailed& event);
void handle(Context& ctx, const BecameReady& event);
void handle(Context& ctx, const Exited& event);
void handle(Context& ctx, const Swept& event);
void handle(Context& ctx, const HealthFailed& event);
void handle(Context& ctx, const MemoryExceeded& event);
void handle(Context& ctx, const ExtendTimeout& event);
void handle(Context& ctx, const StopAnnounced& event);
void handle(Context& ctx, const StopWithdrawn& event);
void handle(Context& ctx, const StopCommandExited& event);
void handle(Context& ctx, const HookExited& event);

// The deadline of a worker that is not down has passed.
void timed_out(Context& ctx, NodeId id);

}  // namespace supd::engine::worker
