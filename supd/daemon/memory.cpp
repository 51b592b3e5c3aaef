#include "memory.hpp"

#include <unistd.h>

#include <atomic>
#include <new>
#include <thread>

#include "supd/loop/loop.hpp"

namespace supd::daemon {
namespace {

// It cannot use the logs, which allocate.
void pause_for_memory() {
    constexpr std::string_view words =
        "supd: out of memory; the workers run on, and supd waits until there is some\n";
    static std::atomic<Time> silent_until;
    if (silent_until.exchange(loop::now() + 1min) < loop::now()) {
        std::ignore = ::write(STDERR_FILENO, words.data(), words.size());
    }
    std::this_thread::sleep_for(100ms);
}

}  // namespace

void wait_for_memory_when_short() { std::set_new_handler(pause_for_memory); }

}  // namespace supd::daemon
