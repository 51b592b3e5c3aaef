#pragma once

#include <string>
#include <vector>

#include "supctl/client/exit_status.hpp"

// Runs an event listener that was written for supervisord, as a worker of supd.
namespace supctl::listener {

struct Options {
    std::vector<std::string> events;  // the types that it asks for
    uint32_t buffer_size = 10;
    std::string server = "supervisor";
    std::string user;
    bool takes_any_result = false;  // but FAIL; otherwise only OK
    std::vector<std::string> command;
};

// Starts the adapter in a process of its own, and then executes the listener. It returns only if that fails.
Error run(const Options& options);

// For the worker's `stop_command`. It signals the listener once that has answered the events from before its
// stop, or after half a second. supd would otherwise end a shutdown before the listener had heard of it.
Result<> stop(int signal, bool whole_group);

}  // namespace supctl::listener
