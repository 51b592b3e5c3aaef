#include "terminal.hpp"

#include <fcntl.h>

#include <csignal>

namespace supd::daemon {

bool has_terminal() {
    const UniqueFd terminal{::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    return terminal || errno == EMFILE;
}

// The sender does not tell: a shell passes the kernel's HUP on to its jobs with kill().
bool is_hang_up(const process::ReceivedSignal& hup, bool had_terminal) {
    struct sigaction inherited {};
    ::sigaction(SIGHUP, nullptr, &inherited);
    if (inherited.sa_handler == SIG_IGN) return false;  // under nohup
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
        if (::isatty(fd) == 0 && errno == EIO) return true;
    }
    return had_terminal && (hup.from_kernel || !has_terminal());
}

}  // namespace supd::daemon
