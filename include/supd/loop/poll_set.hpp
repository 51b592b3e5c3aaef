#pragma once

#include <functional>
#include <memory>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"

namespace supd::loop {

// Many descriptors behind one handle. Unlike a Watch, a member costs no memory and one system call,
// keeps its O_NONBLOCK flag as it was, and can be paused with all the others at once.
class PollSet {
public:
    // Closing a descriptor takes it out of the set, but a call for its number may still follow.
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
