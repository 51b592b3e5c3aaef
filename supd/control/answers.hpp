#pragma once

#include <list>

#include "limits.hpp"
#include "outbox.hpp"
#include "supd/control/server.hpp"

namespace supd::control {

// The lines for one connection. Those of one request keep their order, and carry its `request_id`.
class Answers {
public:
    Answers(int fd, const Limits& limits) : fd_(fd), limits_(limits) {}

    void queue_reply(const OpenRequest& request, std::string line);
    void queue_progress(const OpenRequest& request, std::string_view message);
    void queue_item(const OpenRequest& request, std::string_view json);
    void queue_missed(const OpenRequest& request, uint64_t count);
    void queue_past_items(const OpenRequest& request, std::unique_ptr<PastItems> items);

    // Past items that have not been queued yet count as missed.
    void end_history(const request::Id& request_id);
    void end_histories();

    void send();  // as much as the socket takes, but at most one batch of past items

    size_t unsent() const { return outbox_.unsent(); }
    size_t unsent_replies() const { return unsent() - outbox_.unsent(Outbox::Kind::live); }
    size_t backlog() const { return outbox_.unsent(Outbox::Kind::live) + behind_bytes_; }
    // It leaves most of the backlog to the streams that cannot wait.
    bool has_room() const { return backlog() < limits_.backlog_bytes / 4; }
    size_t histories() const { return histories_.size(); }
    bool has_history(const request::Id& request_id) const;
    size_t history_memory() const;
    size_t memory_used() const { return outbox_.memory_used() + behind_bytes_ + history_memory(); }

    // All that is unsent. Past items beyond the backlog are given as missed.
    std::string save();
    uint64_t missed_by(ClientId id) const;
    void restore(std::string unsent) { outbox_.push(Outbox::Kind::reply, std::move(unsent)); }
    void restore_missed(const OpenRequest& request, uint64_t count);

    bool hung_up = false;  // the client has closed the connection, and not only shut down its writing side
    Time last_active = loop::now();

private:
    struct History {
        request::Id request_id;
        std::unique_ptr<PastItems> items;
        std::string behind;  // the later lines of the same request

        std::string last_lines() const;
    };
    struct Missed {
        request::Id request_id;
        uint64_t count = 0;
    };

    void queue(const request::Id& request_id, Outbox::Kind kind, std::string line);
    void queue_missed_count(ClientId id);
    void take_past_items(size_t bytes);
    void end_history(std::list<History>::iterator history);
    void flush();

    int fd_;
    const Limits& limits_;
    Outbox outbox_;
    bool is_socket_full_ = false;
    std::list<History> histories_;  // they take turns, from the front
    size_t behind_bytes_ = 0;
    std::map<ClientId, Missed> missed_;
};

}  // namespace supd::control
