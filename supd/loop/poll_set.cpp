#include "supd/loop/poll_set.hpp"

#include <sys/epoll.h>

#include <array>

namespace supd::loop {

Result<std::unique_ptr<PollSet>> PollSet::create(Loop& loop, Ready ready) {
    UniqueFd epoll{::epoll_create1(EPOLL_CLOEXEC)};
    if (!epoll) return errno_error("cannot make an epoll set");
    std::unique_ptr<PollSet> set{new PollSet{std::move(epoll), std::move(ready)}};
    auto watch =
        Watch::create(loop, set->epoll_.get(), readable, [self = set.get()](unsigned) { self->dispatch(); });
    if (!watch) return watch.error();
    set->watch_ = std::move(*watch);
    return set;
}

Result<> PollSet::add(int fd, Interest interest) {
    epoll_event event{.events = interest == writable ? EPOLLOUT : EPOLLIN, .data = {.fd = fd}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) < 0) {
        return errno_error("cannot watch a descriptor");
    }
    return {};
}

void PollSet::remove(int fd) { ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

void PollSet::dispatch() {
    // The kernel rotates its ready list, so a small batch is fair and keeps each loop iteration short.
    std::array<epoll_event, 32> events;
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) ready_(events[i].data.fd);
}

}  // namespace supd::loop
