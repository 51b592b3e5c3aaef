#pragma once

#include "supd/control/server.hpp"

namespace supd::control {

// One client's bytes, in and out.
class Connection {
public:
    enum class Input : uint8_t { line, partial, none, too_large, ended };

    Connection(UniqueFd fd, SavedClient state, bool may_only_read);

    int fd() const { return fd_.get(); }
    SavedClient save();

    // Reads at most once. After `partial` there may be more to read, and after `none` there is not.
    Input receive(std::string& line);

    void queue(std::string line);
    void queue_item(std::string_view json);
    void queue_missed_count();
    void queue_past_items(std::unique_ptr<PastItems> items) { past_items_ = std::move(items); }
    bool has_past_items() const { return past_items_ != nullptr; }
    size_t past_items_memory() const { return past_items_->memory_used(); }
    void end_past_items();  // those that are left count as missed

    void send();  // as much as the socket takes, but at most one batch of past items
    size_t unsent() const { return output_.size() - sent_; }

    size_t memory_used() const;
    size_t most_request_bytes() const;

    const ClientId id;
    const bool is_reader;  // it is neither root nor supd's own user
    bool busy;
    bool is_scheduled = false;
    bool hung_up = false;  // it has closed the connection, and not only shut down its writing side
    Time last_active = loop::now();

private:
    Input take_line(std::string& line);
    void take_past_items(size_t up_to_unsent);
    std::string lines_after_past_items() const;
    size_t most_backlog_bytes() const;
    size_t backlog() const { return past_items_ ? behind_past_items_.size() : unsent(); }

    UniqueFd fd_;
    std::string input_;
    size_t taken_ = 0;    // input before here has been handled
    size_t scanned_ = 0;  // input from `taken_` to here has no newline
    std::string output_;
    size_t sent_ = 0;
    std::unique_ptr<PastItems> past_items_;  // they come after `output_`
    std::string behind_past_items_;
    uint64_t missed_;
};

}  // namespace supd::control
