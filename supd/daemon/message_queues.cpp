#include "message_queues.hpp"

#include "supd/base/bounds.hpp"

namespace supd::daemon {

void apply_change(SavedMessages& queues, QueueChange change) {
    MessageQueue& queue = queues[change.key];
    std::deque<engine::ExitMessage>& messages = queue.messages;
    if (change.to) queue.to = std::move(*change.to);
    switch (change.operation) {
    case QueueOperation::push: messages.push_back(std::move(change.message)); break;
    case QueueOperation::push_and_drop:
        // Not the first, whose command may be on its way already.
        messages.push_back(std::move(change.message));
        messages[2].missed += messages[1].missed + 1;
        messages.erase(messages.begin() + 1);
        queue.has_overflowed = true;
        break;
    case QueueOperation::pop: messages.pop_front(); break;
    case QueueOperation::clear: messages.clear(); break;
    }
    if (messages.empty()) queues.erase(change.key);
}

const MessageQueue* MessageQueues::find(const QueueKey& key) const {
    const auto found = queues_.find(key);
    return found == queues_.end() ? nullptr : &found->second;
}

// Workers that never read can use up the room for all, but not another's share of it.
bool MessageQueues::is_full(const MessageQueue& queue) const {
    const size_t share = std::max<size_t>(bounds::all_queued_messages / queues_.size(), 2);
    return queue.messages.size() >= bounds::queued_messages ||
           (total_ >= bounds::all_queued_messages && queue.messages.size() >= share);
}

void MessageQueues::push(MessageChannel channel, const engine::Deliver& delivery) {
    const engine::Subject& to = delivery.to;
    const QueueKey key{to.run, channel};
    const MessageQueue* queue = find(key);
    const bool drops = queue != nullptr && is_full(*queue);
    // A worker with `on_down` need not read its pipe.
    const bool is_wanted = channel == MessageChannel::on_down || to.worker().on_down == spec::OnDown{};
    if (drops && is_wanted && !queue->has_overflowed) {
        logs_.log(
            fmt::format("{} has {} messages waiting for {}; the oldest are dropped and counted", to.name,
                        queue->messages.size(),
                        channel == MessageChannel::pipe ? "it to read $SUPD_EVENTS_FD" : "its on_down"));
    }
    const bool knows_recipient = queue != nullptr && queue->to.spec == to.spec;
    total_ += drops ? 0 : 1;
    change({key, drops ? QueueOperation::push_and_drop : QueueOperation::push, delivery.message,
            knows_recipient ? std::nullopt : std::optional{to}});
}

void MessageQueues::pop(const QueueKey& key) {
    --total_;
    change({key, QueueOperation::pop});
}

void MessageQueues::pop_spawned(const QueueKey& key) {
    --total_;
    apply_change(queues_, {key, QueueOperation::pop});
}

void MessageQueues::clear(const QueueKey& key) {
    const MessageQueue* queue = find(key);
    if (queue == nullptr) return;
    total_ -= queue->messages.size();
    change({key, QueueOperation::clear});
}

void MessageQueues::change(QueueChange change) {
    journal_.record(change);
    apply_change(queues_, std::move(change));
}

void MessageQueues::restore(SavedMessages saved) {
    queues_ = std::move(saved);
    for (const auto& [key, queue] : queues_) total_ += queue.messages.size();
}

}  // namespace supd::daemon
