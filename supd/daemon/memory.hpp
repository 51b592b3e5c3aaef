#pragma once

namespace supd::daemon {

// From now on, an allocation that fails waits until it can be made: to end would take the workers down too.
void wait_for_memory_when_short();

}  // namespace supd::daemon
