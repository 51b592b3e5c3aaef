#pragma once

#include <fcntl.h>

#include <array>
#include <span>
#include <string_view>

#include "supd/base/unique_fd.hpp"

namespace supd {

// Copies the first bytes in a pipe to `buffer`, and leaves them in the pipe. If the daemon crashes before it
// has acted on them, the next one can then read them. Empty also when there is no descriptor to spare.
inline std::string_view peek_pipe(int fd, std::span<char> buffer) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) < 0) return {};
    const UniqueFd read_end{ends[0]};
    const UniqueFd write_end{ends[1]};
    if (::tee(fd, write_end.get(), buffer.size(), SPLICE_F_NONBLOCK) <= 0) return {};
    const ssize_t count = ::read(read_end.get(), buffer.data(), buffer.size());
    return {buffer.data(), count > 0 ? static_cast<size_t>(count) : 0};
}

}  // namespace supd
