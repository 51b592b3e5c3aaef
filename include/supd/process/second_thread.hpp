#pragma once

#include <functional>

namespace supd::process {

// Runs `body` on a new thread and returns its result; if no thread can be had, runs it on this one.
// The kernel gives orphans to a reaper's first thread, so when workers are spawned by another, the first
// thread's list of children holds orphans alone, and is nearly always empty.
// Not for use after an upgrade: the workers are then the first thread's children, and the next exec would
// end that thread, which sends them their parent-death signal.
int run_on_second_thread(const std::function<int()>& body);

}  // namespace supd::process
