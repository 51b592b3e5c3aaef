#pragma once

#include <cstdint>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"

namespace supd::process {

// Follows the count of OOM kills in the cgroup that supd was started in, which needs no privilege. The kernel
// does not say whom it has killed, so only a rise just before an exit is evidence about that exit.
class OomCounter {
public:
    explicit OomCounter(loop::Loop& loop);

    void open();

    // Whether there has been a kill just now that no exit has been put down to. Uses up as many as `kills`.
    bool claim(uint64_t kills);

private:
    void watch(int fd, loop::Interest interest);
    void read_count();

    loop::Loop& loop_;
    UniqueFd file_;
    UniqueFd v1_event_;
    loop::Watch watch_;
    loop::Interest interest_ = loop::none;
    loop::Timer pause_;
    uint64_t count_ = 0;
    uint64_t unclaimed_ = 0;
    Time rose_at_{};
};

}  // namespace supd::process
