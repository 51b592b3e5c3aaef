#include "connection.hpp"

#include <sys/socket.h>

#include <array>

#include "supd/base/bounds.hpp"

namespace supd::control {

Connection::Connection(UniqueFd fd, SavedClient state)
    : id(state.id),
      busy(state.busy),
      fd_(std::move(fd)),
      input_(std::move(state.input)),
      output_(std::move(state.output)),
      missed_(state.missed) {}

SavedClient Connection::state() const {
    return {id, fd(), input_.substr(taken_), output_.substr(sent_), busy, missed_};
}

Connection::Input Connection::take_line(std::string& line) {
    scanned_ = std::min(input_.find('\n', scanned_), input_.size());
    if (scanned_ - taken_ > bounds::request_bytes) return Input::too_large;
    if (scanned_ == input_.size()) return Input::partial;
    line = input_.substr(taken_, scanned_ - taken_);
    taken_ = ++scanned_;
    if (taken_ == input_.size()) {
        std::string{}.swap(input_);
        taken_ = scanned_ = 0;
    }
    return Input::line;
}

Connection::Input Connection::receive(std::string& line) {
    if (const Input held = take_line(line); held != Input::partial) return held;
    input_.erase(0, taken_);
    scanned_ -= std::exchange(taken_, 0);

    std::array<char, 4 * bounds::kib> chunk;
    const ssize_t count = ::recv(fd(), chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return Input::none;
    if (count < 0 || (count == 0 && input_.empty())) return Input::ended;
    // A last line needs no newline.
    input_ += count == 0 ? "\n" : std::string_view{chunk.data(), static_cast<size_t>(count)};
    return take_line(line);
}

void Connection::queue(std::string line) {
    if (output_.empty()) {
        output_ = std::move(line);
    } else {
        output_ += line;
    }
}

void Connection::queue_item(std::string_view json) {
    // Try to send first: a burst within one loop iteration must not count against a reader that is keeping
    // up.
    if (unsent() >= bounds::client_backlog_bytes && missed_ == 0) send();
    // A client that has missed items must drain half of its backlog first, or every other line would be
    // `missed`.
    if (unsent() >= bounds::client_backlog_bytes / (missed_ == 0 ? 1 : 2)) {
        ++missed_;
        return;
    }
    queue_missed_count();
    queue(protocol::item_line(json));
}

void Connection::queue_missed_count() {
    if (missed_ > 0) queue(protocol::missed_line(std::exchange(missed_, 0)));
}

void Connection::send() {
    while (unsent() > 0) {
        const ssize_t count = ::send(fd(), output_.data() + sent_, unsent(), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0 && errno == EAGAIN) {
            if (sent_ > unsent()) output_.erase(0, std::exchange(sent_, 0));
            return;
        }
        if (count < 0) {
            hung_up = true;
            break;
        }
        sent_ += static_cast<size_t>(count);
        last_active = loop::now();
        if (unsent() == 0) queue_missed_count();
    }
    std::string{}.swap(output_);
    sent_ = 0;
}

}  // namespace supd::control
