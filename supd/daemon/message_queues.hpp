#pragma once

#include "journal_files.hpp"

namespace supd::daemon {

// The messages that wait for room in a worker's pipe, or for their turn to run its `on_down` command. A full
// queue drops an old message, which the next one counts in its `missed`.
class MessageQueues {
public:
    MessageQueues(JournalFiles& journal, logs::Logs& logs) : journal_(journal), logs_(logs) {}

    // Null if nothing is waiting.
    const MessageQueue* find(const QueueKey& key) const;
    void push(MessageChannel channel, const engine::Deliver& delivery);
    void pop(const QueueKey& key);
    // For a message whose `on_down` command now has a process. The journal's record of that spawn stands for
    // this too, so no crash can come between the two.
    void pop_spawned(const QueueKey& key);
    void clear(const QueueKey& key);

    const SavedMessages& save() const { return queues_; }
    void restore(SavedMessages saved);

private:
    bool is_full(const MessageQueue& queue) const;
    void change(QueueChange change);

    JournalFiles& journal_;
    logs::Logs& logs_;
    SavedMessages queues_;
    size_t total_ = 0;
};

}  // namespace supd::daemon
