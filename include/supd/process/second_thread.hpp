#pragma once

#include <functional>

namespace supd::process {

// Runs `body` on a new thread and returns its result; if no thread can be had, runs it on this one.
// The kernel gives orphans to a reaper's first thread, so when workers are spawned by another, the first
// thread's list of children holds orphans alone, and is nearly always empty.
int run_on_second_thread(const std::function<int()>& body);

}  // namespace supd::process
