#pragma once

#include <vector>

#include "supd/logs/line.hpp"
#include "supd/loop/loop.hpp"

namespace supd::logs {

// Makes a flood cheap. Woken for each line, supd would spend its time on system calls; so a flooding pipe
// is enlarged, and left to fill for a millisecond whenever it runs thin.
class ReadThrottle {
public:
    struct Flow {
        WallTime last_read;
        uint32_t streak = 0;
    };

    // `nap_changed` follows each change of `is_napping`, and `calm` comes once after a flood.
    ReadThrottle(loop::Loop& loop, loop::Callback nap_changed, loop::Callback calm);

    void note_read(int fd, Flow& flow, WallTime time, size_t bytes);
    void note_last_read(size_t bytes);  // of a pipe that is not worth enlarging
    void note_closed(int fd) { std::erase(enlarged_, fd); }
    bool is_napping() const { return nap_.is_running(); }

private:
    struct Turn {
        size_t reads = 0;
        size_t bytes = 0;
    };

    void note_flood();
    bool enlarge(int fd);
    void end_turn();
    void check_calm();

    loop::Callback nap_changed_;
    loop::Callback calm_;
    std::vector<int> enlarged_;
    Turn turn_;
    bool turn_had_flood_ = false;
    bool flooded_lately_ = false;
    loop::Deferred after_turn_;
    loop::Timer nap_;
    loop::Timer calm_check_;
};

}  // namespace supd::logs
