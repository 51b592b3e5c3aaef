#include "connection.hpp"

#include <sys/socket.h>

#include <array>

namespace supd::control {

Connection::Connection(UniqueFd fd, SavedClient state, bool may_only_read)
    : id(state.id),
      is_reader(may_only_read),
      limits(may_only_read ? reader_limits : full_access_limits),
      answers(fd.get(), limits),
      has_used_ids(state.has_used_ids),
      fd_(std::move(fd)),
      input_(std::move(state.input)) {
    answers.restore(std::move(state.output));
    if (state.busy) state.requests.push_back({{.id = id}, state.missed});
    for (SavedRequest& saved : state.requests) {
        answers.restore_missed(saved.request, saved.missed);
        open(std::move(saved.request));
    }
}

SavedClient Connection::save() {
    SavedClient saved{id,
                      fd(),
                      input_.substr(taken_),
                      answers.save(),
                      has_request_without_id(),
                      answers.missed_by(id),
                      has_used_ids};
    for (const auto& [each, request] : requests_) {
        if (request.request_id) saved.requests.push_back({request, answers.missed_by(each)});
    }
    return saved;
}

size_t Connection::memory_used() const { return input_.capacity() + request_bytes_ + answers.memory_used(); }

// A client that does not read its replies is not read either, which bounds what it can make supd hold. One
// that uses ids may send many requests before it reads, and must be able to cancel a stream that it is
// behind with.
bool Connection::is_ready_for_request() const {
    if (has_request_without_id() || answers.has_history({})) return false;
    if (!has_used_ids) return answers.unsent() == 0;
    return answers.unsent_replies() < limits.unread_reply_bytes && answers.histories() < limits.histories &&
           answers.backlog() < 4 * limits.backlog_bytes;
}

const OpenRequest* Connection::find(const request::Id& request_id) const {
    const auto found = by_request_id_.find(request_id);
    return found == by_request_id_.end() ? nullptr : &requests_.at(found->second);
}

Result<> Connection::check_room(const OpenRequest& request) const {
    constexpr std::string_view cure = "wait for a reply, cancel one, or use another connection";
    if (requests_.size() >= limits.open_requests)
        return failure("this connection may have {} open requests at most; {}", limits.open_requests, cure);
    if (request_bytes_ + request.bytes > limits.open_request_bytes) {
        return failure("the open requests of this connection may have {} bytes in all; {}",
                       limits.open_request_bytes, cure);
    }
    if (request.is_stream && streams_ >= limits.streams)
        return failure("this connection may have {} open streams at most; {}", limits.streams, cure);
    return {};
}

void Connection::open(OpenRequest request) {
    const ClientId key = request.id;
    request_bytes_ += request.bytes;
    if (request.is_stream) ++streams_;
    by_request_id_[request.request_id] = key;
    requests_[key] = std::move(request);
}

OpenRequest Connection::close(ClientId request) {
    OpenRequest closed = std::move(requests_.extract(request).mapped());
    request_bytes_ -= closed.bytes;
    if (closed.is_stream) --streams_;
    by_request_id_.erase(closed.request_id);
    return closed;
}

Connection::Input Connection::take_line(std::string& line) {
    scanned_ = std::min(input_.find('\n', scanned_), input_.size());
    if (scanned_ - taken_ > limits.request_bytes) return Input::too_large;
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
    if (count < 0) answers.hung_up = true;
    if (count < 0 || (count == 0 && input_.empty())) return Input::ended;
    // A last line needs no newline.
    input_ += count == 0 ? "\n" : std::string_view{chunk.data(), static_cast<size_t>(count)};
    return take_line(line);
}

}  // namespace supd::control
