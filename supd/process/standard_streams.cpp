#include "supd/process/standard_streams.hpp"

#include <fcntl.h>
#include <poll.h>

#include <array>

namespace supd::process {

UniqueFd open_null() {
    UniqueFd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
    std::array<int, 2> ends{};
    if (null || ::pipe2(ends.data(), O_CLOEXEC) < 0) return null;
    ::close(ends[1]);
    return UniqueFd{ends[0]};
}

void open_standard_streams() {
    std::array<pollfd, 3> streams{{{STDIN_FILENO}, {STDOUT_FILENO}, {STDERR_FILENO}}};
    ::poll(streams.data(), streams.size(), 0);
    for (const pollfd& stream : streams) {
        // A new descriptor takes the lowest free number, which is this one.
        if ((stream.revents & POLLNVAL) != 0) ::fcntl(open_null().release(), F_SETFD, 0);
    }
}

}  // namespace supd::process
