#pragma once

#include <list>
#include <optional>

#include "supd/base/line_printer.hpp"
#include "supd/loop/poll_set.hpp"

namespace supd::logs {

// Writes lines to a descriptor without blocking, and queues what cannot be written at once.
class Sink {
public:
    // How to write without blocking, which depends on the kind of file.
    enum class WriteMode : uint8_t {
        undecided,    // for a descriptor that other processes share, whose flags must not change
        direct,       // a regular file, or a device that is not a terminal
        socket,       // send() with MSG_DONTWAIT
        nonblocking,  // a pipe or terminal with O_NONBLOCK
        poll_first,   // a pipe or terminal without it: poll, then write at most PIPE_BUF bytes
    };

    // Neither callback may destroy the sink.
    struct Events {
        std::function<void(size_t lines, std::string_view cause)> lost;
        loop::Callback queue_emptied;
    };

    Sink(loop::Loop& loop, int fd, WriteMode write_mode, Events events);
    Sink(const Sink&) = delete;
    Sink& operator=(const Sink&) = delete;

    // Lines that would take the queue past `queue_limit` bytes are lost.
    void write(std::string_view lines, size_t queue_limit);
    size_t backlog() const { return backlog_; }
    std::string unsent() const;
    LinePrinter* terminal();  // null unless the descriptor is a terminal
    bool has_colour();        // for the pretty format
    void end_unfinished_line();

    // Blocks until the queue is empty. Drops the queue 2 s after `finish_began` or after the last successful
    // write, whichever is later.
    void wait_until_sent(Time finish_began);

private:
    void choose_write_mode();
    ssize_t write_chunk(std::string_view lines) const;
    std::string_view send(std::string_view lines);
    void send_queue();
    void watch_writable();
    void report_lost(std::string_view lines, std::string_view cause) const;

    loop::Loop& loop_;
    int fd_;
    Events events_;
    WriteMode write_mode_;
    UniqueFd reopened_;
    std::optional<bool> is_terminal_;
    std::optional<bool> has_colour_;
    std::unique_ptr<LinePrinter> terminal_;
    bool mid_line_ = false;
    bool needs_newline_ = false;  // a line was cut short, and the next must not be joined to it
    std::list<std::string> queue_;
    size_t front_sent_ = 0;
    size_t backlog_ = 0;
    Time last_progress_{};
    std::unique_ptr<loop::PollSet> writable_set_;
    bool watching_writable_ = false;
    std::optional<loop::Timer> retry_;
};

}  // namespace supd::logs
