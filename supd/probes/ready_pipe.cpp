#include "supd/probes/ready_pipe.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "supd/base/peek_pipe.hpp"

namespace supd::probes {

Result<std::unique_ptr<ReadyPipe>> ReadyPipe::create(loop::Loop& loop, loop::Callback ready) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) < 0) return errno_error("cannot make a pipe for readiness");
    UniqueFd write_end{ends[1]};
    ::fchmod(ends[0], 0666);  // so that /dev/fd/N opens under any user
    auto pipe = adopt(loop, UniqueFd{ends[0]}, std::move(ready));
    if (pipe) (*pipe)->write_end_ = std::move(write_end);
    return pipe;
}

Result<std::unique_ptr<ReadyPipe>> ReadyPipe::adopt(loop::Loop& loop, UniqueFd read_end,
                                                    loop::Callback ready) {
    std::unique_ptr<ReadyPipe> pipe{new ReadyPipe};
    pipe->read_end_ = std::move(read_end);
    pipe->ready_ = std::move(ready);
    ::fcntl(pipe->fd(), F_SETFD, FD_CLOEXEC);
    auto watch = loop::Watch::create(loop, pipe->fd(), loop::readable,
                                     [self = pipe.get()](unsigned) { self->drain(); });
    if (!watch) return watch.error();
    pipe->watch_ = std::move(*watch);
    return pipe;
}

void ReadyPipe::drain() {
    std::array<char, 4096> buffer;
    if (ready_ && peek_pipe(fd(), buffer).find('\n') != std::string_view::npos)
        return std::exchange(ready_, nullptr)();
    constexpr int reads_in_a_full_pipe = 16;
    for (int reads = 0; reads < reads_in_a_full_pipe && watch_; ++reads) {
        const ssize_t count = ::read(fd(), buffer.data(), buffer.size());
        if (count < 0 && errno == EAGAIN) return;
        if (count <= 0) {
            watch_ = {};  // the descriptor stays open, as the journal lists it for as long as the run lasts
        } else if (ready_ && std::memchr(buffer.data(), '\n', static_cast<size_t>(count)) != nullptr) {
            return std::exchange(ready_, nullptr)();
        }
    }
}

}  // namespace supd::probes
