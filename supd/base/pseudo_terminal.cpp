#include "supd/base/pseudo_terminal.hpp"

#include <fcntl.h>

#include <array>
#include <cstdlib>

namespace supd {

Result<PseudoTerminal> open_pseudo_terminal() {
    constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    PseudoTerminal terminal{.master = UniqueFd{::open("/dev/ptmx", flags | O_NONBLOCK)}};
    if (!terminal.master && errno == ENOSPC)
        return failure(
            "no terminal is left; raise the sysctl kernel.pty.max, or max= where devpts is mounted");
    std::array<char, 32> path{"/dev/ptmx"};
    if (terminal.master && ::unlockpt(terminal.master.get()) == 0 &&
        ::ptsname_r(terminal.master.get(), path.data(), path.size()) == 0)
        terminal.slave.reset(::open(path.data(), flags));
    if (terminal.slave) return terminal;
    Error error = errno_error("cannot open {} to make a terminal", path.data());
    if (!error.is_shortage()) error.message += "; that takes /dev/ptmx, and devpts mounted on /dev/pts";
    return error;
}

}  // namespace supd
