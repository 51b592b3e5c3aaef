#pragma once

#include "context.hpp"

// Which process of a run is its main one. At first it is the one that supd spawned. When that exits, a member
// of its family that the `pid_file` or MAINPID= names can take over, and the exit is then no end of the run.
// An exit that nobody takes over from is handled a second time, as a follow-up.
namespace supd::engine::main_process {

void spawned(Context& ctx, NodeId id);

// Each returns whether the event is to have no other effect for now.
bool holds_back(Context& ctx, const BecameReady& event);
bool holds_back(Context& ctx, const Exited& event);
bool holds_back(Context& ctx, const Swept& event);

void handle(Context& ctx, const MainNamed& event);
void handle(Context& ctx, const MainFound& event);
void handle(Context& ctx, const MainNotFound& event);

// The worker is on its way down. True if its main process has exited already: that exit then follows as an
// event.
bool cancel(Context& ctx, NodeId id);

// Each explains a failed start, or is empty if the main process has nothing to do with it.
std::string why_timed_out(const State& state, NodeId id);
std::string why_nobody_took_over(const State& state, const Exited& exit);

Time next_deadline(const State& state);
void tick(Context& ctx);
void delay(Context& ctx, Duration time);

}  // namespace supd::engine::main_process
