#pragma once

#include <deque>
#include <map>

#include "supctl/client/daemon.hpp"

namespace supctl {

// The latest events of a supd and of its supervisor processes.
class RecentEvents {
public:
    // Subscribes to the events of `daemon` and of each supervisor process in `tree`, unless already
    // subscribed.
    void subscribe(const Daemon& daemon, const Tree& tree);

    // Reads what has arrived, without waiting. Returns whether there was anything.
    bool read_available();

    // Oldest first, ready to be shown.
    std::vector<std::string> lines() const;

private:
    struct Subscription {
        std::optional<Connection> connection;
        std::string message_prefix;
        std::deque<std::pair<std::string, std::string>> events;  // times and messages
    };

    void subscribe_to(const Daemon& daemon, const std::string& message_prefix);

    std::map<std::string, Subscription> subscriptions_;  // by their daemons' prefixes
};

}  // namespace supctl
