#include "connection.hpp"

#include <sys/socket.h>

#include <array>

#include "supd/base/bounds.hpp"

namespace supd::control {
namespace {

constexpr size_t past_items_batch_bytes = 32 * bounds::kib;
constexpr size_t reader_request_bytes = 64 * bounds::kib;
constexpr size_t reader_backlog_bytes = 256 * bounds::kib;

}  // namespace

Connection::Connection(UniqueFd fd, SavedClient state, bool may_only_read)
    : id(state.id),
      is_reader(may_only_read),
      busy(state.busy),
      fd_(std::move(fd)),
      input_(std::move(state.input)),
      output_(std::move(state.output)),
      missed_(state.missed) {}

size_t Connection::most_request_bytes() const {
    return is_reader ? reader_request_bytes : bounds::request_bytes;
}

size_t Connection::most_backlog_bytes() const {
    return is_reader ? reader_backlog_bytes : bounds::client_backlog_bytes;
}

size_t Connection::memory_used() const {
    return input_.capacity() + output_.capacity() + behind_past_items_.capacity() +
           (past_items_ ? past_items_memory() : 0);
}

SavedClient Connection::save() {
    take_past_items(most_backlog_bytes());
    return {id, fd(), input_.substr(taken_), output_.substr(sent_) + lines_after_past_items(), busy, missed_};
}

Connection::Input Connection::take_line(std::string& line) {
    scanned_ = std::min(input_.find('\n', scanned_), input_.size());
    if (scanned_ - taken_ > most_request_bytes()) return Input::too_large;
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
    if (past_items_) {
        behind_past_items_ += line;
    } else if (output_.empty()) {
        output_ = std::move(line);
    } else {
        output_ += line;
    }
}

void Connection::queue_item(std::string_view json) {
    // Try to send first: a burst within one loop iteration must not count against a reader that is keeping
    // up.
    if (backlog() >= most_backlog_bytes() && missed_ == 0) send();
    // A client that has missed items must drain half of its backlog first, or every other line would be
    // `missed`.
    if (backlog() >= most_backlog_bytes() / (missed_ == 0 ? 1 : 2)) {
        ++missed_;
        return;
    }
    queue_missed_count();
    queue(protocol::item_line(json));
}

void Connection::queue_missed_count() {
    if (missed_ > 0) queue(protocol::missed_line(std::exchange(missed_, 0)));
}

void Connection::take_past_items(size_t up_to_unsent) {
    if (!past_items_) return;
    while (past_items_->left() > 0 && unsent() < up_to_unsent)
        output_ += protocol::item_line(past_items_->take_json());
    if (past_items_->left() == 0) end_past_items();
}

std::string Connection::lines_after_past_items() const {
    const size_t left = past_items_ ? past_items_->left() : 0;
    return left > 0 ? protocol::missed_line(left) + behind_past_items_ : behind_past_items_;
}

void Connection::end_past_items() {
    output_ += lines_after_past_items();
    std::string{}.swap(behind_past_items_);
    past_items_.reset();
    if (unsent() == 0) queue_missed_count();
}

void Connection::send() {
    take_past_items(past_items_batch_bytes);
    while (unsent() > 0) {
        const ssize_t count = ::send(fd(), output_.data() + sent_, unsent(), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0 && errno == EAGAIN) {
            if (sent_ > unsent()) output_.erase(0, std::exchange(sent_, 0));
            return;
        }
        if (count < 0) {
            hung_up = true;
            if (past_items_) end_past_items();
            break;
        }
        sent_ += static_cast<size_t>(count);
        last_active = loop::now();
        if (unsent() == 0 && !past_items_) queue_missed_count();
    }
    std::string{}.swap(output_);
    sent_ = 0;
}

}  // namespace supd::control
