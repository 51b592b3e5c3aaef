#pragma once

#include "pool.hpp"
#include "supctl/client/connection.hpp"

namespace supctl::listener {

// supd's `events`. Each connection begins with all of supd's history, so nothing is lost between two.
class EventFeed {
public:
    struct Item {
        DaemonEvent event;
        uint64_t sequence_before = 0;  // see Pool::take
    };

    Result<> connect(const std::string& socket, Time deadline);
    int fd() const { return connection_ ? connection_->fd() : -1; }
    bool is_readable() const;

    // Call when it is readable. It disconnects if supd has closed the connection, or has dropped events.
    std::vector<Item> read();

private:
    std::optional<Connection> connection_;
    uint64_t last_sequence_ = 0;
};

}  // namespace supctl::listener
