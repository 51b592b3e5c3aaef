#pragma once

#include <functional>
#include <memory>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"

namespace supd::loop {

// Watches many descriptors through one epoll descriptor. Compared with a Watch for each, adding one allocates
// nothing and takes one system call, its O_NONBLOCK flag is left alone, and all can be paused at once.
class PollSet {
public:
    // Closing a descriptor removes it from the set, but the callback may still be called with its number.
    using Ready = std::function<void(int fd)>;

    static Result<std::unique_ptr<PollSet>> create(Loop& loop, Ready ready);

    Result<> add(int fd, Interest interest);
    void remove(int fd);
    void pause() { watch_.set_interest(none); }
    void resume() { watch_.set_interest(readable); }

private:
    PollSet(UniqueFd epoll, Ready ready) : epoll_(std::move(epoll)), ready_(std::move(ready)) {}
    void dispatch();

    UniqueFd epoll_;
    Ready ready_;
    Watch watch_;
};

}  // namespace supd::loop
