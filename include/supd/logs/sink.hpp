#pragma once

#include <list>
#include <optional>

#include "supd/loop/poll_set.hpp"

namespace supd::logs {

// Writes lines to a descriptor without waiting for it, and queues what it does not take at once.
class Sink {
public:
    // Other processes would see O_NONBLOCK on a shared description. An exclusive one has it already.
    enum class Description : uint8_t { shared, exclusive };

    // Neither may destroy the sink.
    struct Events {
        std::function<void(size_t lines, std::string_view cause)> lost;
        loop::Callback caught_up;
    };

    Sink(loop::Loop& loop, int fd, Description description, Events events);
    Sink(const Sink&) = delete;
    Sink& operator=(const Sink&) = delete;

    // Lines that would take the queue past `queue_limit` bytes are lost.
    void write(std::string_view lines, size_t queue_limit);
    size_t backlog() const { return backlog_; }
    std::string unsent() const;

    // Blocks until the queue is empty. It is given up 2 s after `since` or its last movement.
    void wait_until_sent(Time since);

private:
    enum class Way : uint8_t { undecided, plain, socket, nonblocking, polled };

    void choose_way();
    ssize_t write_piece(std::string_view lines) const;
    std::string_view send(std::string_view lines);
    void send_queue();
    void await_room();
    void lose(std::string_view lines, std::string_view cause) const;

    loop::Loop& loop_;
    int fd_;
    Description description_;
    Events events_;
    Way way_ = Way::undecided;
    UniqueFd reopened_;
    bool mid_line_ = false;
    bool torn_ = false;  // the rest of a line was lost, so the next must not be joined to it
    std::list<std::string> queue_;
    size_t front_sent_ = 0;
    size_t backlog_ = 0;
    Time moved_at_{};
    std::unique_ptr<loop::PollSet> room_;
    bool awaiting_room_ = false;
    std::optional<loop::Timer> retry_;
};

}  // namespace supd::logs
