#pragma once

#include "message_queues.hpp"

namespace supd::daemon {

// supd's end of one run's $SUPD_EVENTS_FD. What does not fit in the pipe waits in that run's queue, for as
// long as this object lives.
class MessagePipe {
public:
    // For a worker that reads only when its `on_down` signal comes.
    using WroteQueued = std::function<void(const engine::Subject& to)>;

    MessagePipe(loop::Loop& loop, MessageQueues& queues, engine::Run run, UniqueFd pipe,
                WroteQueued wrote_queued);
    MessagePipe(const MessagePipe&) = delete;
    MessagePipe& operator=(const MessagePipe&) = delete;
    ~MessagePipe() { queues_.clear(key_); }

    int fd() const { return pipe_.get(); }
    void send(const engine::Deliver& delivery);

private:
    bool write(const engine::ExitMessage& message);
    void wait_for_room();
    void write_queued();

    loop::Loop& loop_;
    MessageQueues& queues_;
    QueueKey key_;
    UniqueFd pipe_;
    WroteQueued wrote_queued_;
    loop::Watch watch_;
};

}  // namespace supd::daemon
