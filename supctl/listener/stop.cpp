#include <csignal>
#include <cstdlib>
#include <thread>

#include "adapter.hpp"
#include "supctl/client/connection.hpp"
#include "supd/base/text.hpp"

namespace supctl::listener {
namespace {

constexpr Duration longest_wait_for_listener = 500ms;

}  // namespace

Result<> stop(int signal, bool whole_group) {
    const char* directory = std::getenv("SUPD_STATE_DIR");
    const char* pid_text = std::getenv("SUPD_PID");
    const pid_t pid = parse_number<pid_t>(pid_text != nullptr ? pid_text : "").value_or(0);
    if (directory == nullptr || pid <= 1)
        return usage_error("--stop is for the stop_command of a worker with scratch_state = true");
    const std::string mark = directory + std::string{caught_up_mark};
    const Time deadline = from_now(longest_wait_for_listener);
    while (::unlink(mark.c_str()) < 0 && ::kill(pid, 0) == 0 && from_now(0s) < deadline)
        std::this_thread::sleep_for(5ms);
    if (::kill(whole_group ? -pid : pid, signal) < 0 && errno != ESRCH)
        return errno_error("cannot signal pid {}", pid);
    return {};
}

}  // namespace supctl::listener
