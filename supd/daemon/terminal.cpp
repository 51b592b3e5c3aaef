#include "terminal.hpp"

#include <fcntl.h>

#include <algorithm>
#include <csignal>

namespace supd::daemon {

bool has_terminal() {
    const UniqueFd terminal{::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    return terminal || errno == EMFILE;
}

// A shell passes the kernel's HUP on to its jobs with kill(), so that comes like the user's own `kill -HUP
// %1`, but with the terminal gone. A supd that has outlived its terminal gets HUP only from another session.
bool is_hang_up(const process::ReceivedSignal& hup, const Settings& settings) {
    struct sigaction inherited {};
    ::sigaction(SIGHUP, nullptr, &inherited);
    const bool is_under_nohup = inherited.sa_handler == SIG_IGN;
    if (is_under_nohup || !settings.had_terminal) return false;
    const bool is_from_own_shell =
        hup.sender != 0 && (hup.sender == ::getsid(0) || std::ranges::count(settings.shells, hup.sender) > 0);
    return hup.from_kernel || (is_from_own_shell && !has_terminal());
}

}  // namespace supd::daemon
