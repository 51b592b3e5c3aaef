#pragma once

#include "answers.hpp"

namespace supd::control {

// One client: its input, its open requests and their answers.
class Connection {
public:
    enum class Input : uint8_t { line, partial, none, too_large, ended };

    Connection(UniqueFd fd, SavedClient state, bool may_only_read);

    int fd() const { return fd_.get(); }
    SavedClient save();

    // Whether the next request may be read now.
    bool is_ready_for_request() const;
    // Reads at most once. After `partial` there may be more to read, and after `none` there is not.
    Input receive(std::string& line);

    const std::map<ClientId, OpenRequest>& requests() const { return requests_; }
    bool has_request_without_id() const { return requests_.contains(id); }
    const OpenRequest* find(const request::Id& request_id) const;
    // The error names the limit that the request would exceed.
    Result<> check_room(const OpenRequest& request) const;
    void open(OpenRequest request);
    OpenRequest close(ClientId request);

    size_t memory_used() const;
    Time last_active() const { return answers.last_active; }

    const ConnectionId id;
    const bool is_reader;  // it is neither root nor supd's own user
    const Limits& limits;
    Answers answers;
    uint32_t epoch = 0;  // see Server::begin_epoch
    bool has_used_ids;
    bool is_scheduled = false;
    bool is_room_awaited = false;
    bool has_too_many_unread_replies = false;

private:
    Input take_line(std::string& line);

    UniqueFd fd_;
    std::string input_;
    size_t taken_ = 0;    // input before here has been handled
    size_t scanned_ = 0;  // input from `taken_` to here has no newline
    std::map<ClientId, OpenRequest> requests_;
    std::map<request::Id, ClientId> by_request_id_;
    size_t request_bytes_ = 0;
    size_t streams_ = 0;
};

}  // namespace supd::control
