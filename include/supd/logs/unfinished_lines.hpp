#pragma once

#include <functional>
#include <map>
#include <vector>

#include "supd/logs/line.hpp"
#include "supd/loop/loop.hpp"

namespace supd::logs {

// Decides when to show a line that has no newline yet, such as a prompt or a progress bar. Most lines that
// arrive in pieces are finished within a moment, and are never shown unfinished. The timer runs only after a
// read, so a prompt that waits for ever causes no wake-ups.
class UnfinishedLines {
public:
    struct Overdue {
        int fd;
        WallTime last_read;
    };
    // Called for an overdue line that has changed. Returns the line's size.
    using Show = std::function<size_t(const Overdue&)>;

    UnfinishedLines(loop::Loop& loop, Show show);

    void note_read(int fd, WallTime time);  // of a pipe that is left with an unfinished line
    void note_finished(int fd) { by_fd_.erase(fd); }
    std::vector<Overdue> overdue() const;

private:
    struct Entry {
        Time overdue_at;
        WallTime last_read;
        bool is_shown = false;
    };

    void show_changed();

    Show show_;
    std::map<int, Entry> by_fd_;
    Time earliest_next_show_{};
    loop::Timer timer_;
};

}  // namespace supd::logs
