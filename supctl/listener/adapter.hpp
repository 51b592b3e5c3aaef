#pragma once

#include "supctl/listener/listener.hpp"
#include "supd/base/unique_fd.hpp"

namespace supctl::listener {

// The adapter makes this file in the scratch directory once the listener may get its stop signal.
inline constexpr std::string_view caught_up_mark = "/caught-up";

// What supd has told the listener's worker.
struct Surroundings {
    std::string socket;
    std::string worker;
    std::string state_directory;
    pid_t pid = 0;
};

// Follows supd's events, and passes them to the listener until that has closed both pipes. The listener's
// stdout is copied to the adapter's own. SIGPIPE must be blocked.
void run_adapter(const Options& options, const Surroundings& surroundings, UniqueFd to_listener,
                 UniqueFd from_listener);

}  // namespace supctl::listener
