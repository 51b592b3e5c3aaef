#pragma once

#include <functional>

namespace supd::process {

// Runs `body` on a new thread, or on this one if none can be created, and returns its result. The kernel
// gives orphans to a subreaper's first thread. When another thread spawns the workers, the first thread's
// list of children holds only orphans, and is nearly always empty. Do not use it after an upgrade: the
// workers are then children of the first thread, and the next exec would end that thread, which sends them
// their parent-death signal.
int run_on_second_thread(const std::function<int()>& body);

}  // namespace supd::process
