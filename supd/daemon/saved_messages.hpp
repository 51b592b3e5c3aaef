#pragma once

#include <deque>
#include <map>
#include <optional>

#include "supd/base/enums.hpp"
#include "supd/engine/actions.hpp"

// The DOWN and EXIT messages that are waiting, as plain data for a snapshot and for the journal.
namespace supd::daemon {

SUPD_ENUM(MessageChannel, pipe, on_down);

using QueueKey = std::pair<engine::Run, MessageChannel>;

struct MessageQueue {
    engine::Subject to;
    std::deque<engine::ExitMessage> messages;  // never empty
    bool has_overflowed = false;
    SUPD_FIELDS(to, messages, has_overflowed);
};

using SavedMessages = std::map<QueueKey, MessageQueue>;

SUPD_ENUM(QueueOperation, push, push_and_drop, pop, clear);

struct QueueChange {
    QueueKey key;
    QueueOperation operation = QueueOperation::push;
    engine::ExitMessage message;
    std::optional<engine::Subject> to;  // if it is new to the queue
    SUPD_FIELDS(key, operation, message, to);
};

void apply_change(SavedMessages& queues, QueueChange change);

}  // namespace supd::daemon
