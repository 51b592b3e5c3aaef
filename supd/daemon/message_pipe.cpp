#include "message_pipe.hpp"

#include "supd/report/event.hpp"

namespace supd::daemon {

MessagePipe::MessagePipe(loop::Loop& loop, MessageQueues& queues, engine::Run run, UniqueFd pipe,
                         WroteQueued wrote_queued)
    : loop_(loop),
      queues_(queues),
      key_(run, MessageChannel::pipe),
      pipe_(std::move(pipe)),
      wrote_queued_(std::move(wrote_queued)) {
    if (queues_.find(key_) != nullptr) wait_for_room();  // the daemon before this one has left it
}

void MessagePipe::send(const engine::Deliver& delivery) {
    if (queues_.find(key_) == nullptr && write(delivery.message)) return;
    queues_.push(MessageChannel::pipe, delivery);
    wait_for_room();
}

// False if it has to wait. A worker that has closed its end wants no message.
bool MessagePipe::write(const engine::ExitMessage& message) {
    const std::string line = report::message_json(message) + "\n";
    return ::write(pipe_.get(), line.data(), line.size()) >= 0 || errno == EPIPE;
}

void MessagePipe::wait_for_room() {
    if (watch_) return;
    auto watch =
        loop::Watch::create(loop_, pipe_.get(), loop::writable, [this](unsigned) { write_queued(); });
    if (watch) watch_ = std::move(*watch);
}

void MessagePipe::write_queued() {
    constexpr int messages_per_iteration = 256;
    const MessageQueue* queue = queues_.find(key_);
    const engine::Subject to = queue->to;
    int count = 0;
    for (; queue != nullptr && count < messages_per_iteration && write(queue->messages.front()); ++count) {
        queues_.pop(key_);
        queue = queues_.find(key_);
    }
    if (queue == nullptr) watch_ = {};
    if (count > 0) wrote_queued_(to);
}

}  // namespace supd::daemon
