#pragma once

#include "supd/control/server.hpp"

namespace supd::control {

// One client's bytes, in and out.
class Connection {
public:
    enum class Input : uint8_t { line, partial, none, too_large, ended };

    Connection(UniqueFd fd, SavedClient state);

    int fd() const { return fd_.get(); }
    SavedClient state() const;

    // Reads at most once. After `partial` there may be more to read, and after `none` there is not.
    Input receive(std::string& line);

    void queue(std::string line);
    void queue_item(std::string_view json);
    void queue_missed_count();
    void send();  // as much as the socket takes
    size_t unsent() const { return output_.size() - sent_; }

    const ClientId id;
    bool busy;
    bool is_scheduled = false;
    bool hung_up = false;  // it has closed the connection, and not only shut down its writing side
    Time last_active = loop::now();

private:
    Input take_line(std::string& line);

    UniqueFd fd_;
    std::string input_;
    size_t taken_ = 0;    // input before here has been handled
    size_t scanned_ = 0;  // input from `taken_` to here has no newline
    std::string output_;
    size_t sent_ = 0;
    uint64_t missed_;
};

}  // namespace supd::control
