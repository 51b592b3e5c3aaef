#pragma once

#include <vector>

#include "supd/logs/line.hpp"
#include "supd/loop/loop.hpp"

namespace supd::logs {

// Reduces the CPU cost of a worker that floods its pipe. Waking for each line would spend most of the time on
// system calls. So a flooded pipe is enlarged, and after a loop iteration that read little, reading pauses
// for a millisecond to let the pipe fill.
class ReadThrottle {
public:
    struct ReadRate {
        WallTime last_read;
        uint32_t quick_reads = 0;
    };

    // `pause_changed` is called whenever `is_pausing` changes, and `flood_ended` once after each flood.
    ReadThrottle(loop::Loop& loop, loop::Callback pause_changed, loop::Callback flood_ended);

    void note_read(int fd, ReadRate& read_rate, WallTime time, size_t bytes);
    void note_final_read(size_t bytes);  // after an exit, when the pipe is not worth enlarging
    void note_closed(int fd) { std::erase(enlarged_, fd); }
    bool is_pausing() const { return pause_timer_.is_running(); }

private:
    struct IterationTotals {
        size_t reads = 0;
        size_t bytes = 0;
    };

    void note_flood();
    bool enlarge(int fd);
    void end_iteration();
    void check_flood_ended();

    loop::Callback pause_changed_;
    loop::Callback flood_ended_;
    std::vector<int> enlarged_;
    IterationTotals iteration_;
    bool iteration_had_flood_ = false;
    bool flooded_since_check_ = false;
    loop::Deferred after_iteration_;
    loop::Timer pause_timer_;
    loop::Timer flood_end_timer_;
};

}  // namespace supd::logs
