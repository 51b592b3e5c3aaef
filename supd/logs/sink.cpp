#include "supd/logs/sink.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>

#include "supd/base/bounds.hpp"
#include "supd/logs/format.hpp"

namespace supd::logs {
namespace {

constexpr size_t queue_block_bytes = 64 * bounds::kib;
constexpr Duration patience_at_exit = 2s;

bool has_room(int fd, std::chrono::milliseconds wait) {
    pollfd request{.fd = fd, .events = POLLOUT};
    return ::poll(&request, 1, static_cast<int>(wait.count())) > 0;
}

// Opening one again would make a new terminal.
bool is_pty_master(int fd) {
    unsigned number = 0;
    return ::ioctl(fd, TIOCGPTN, &number) == 0;
}

}  // namespace

Sink::Sink(loop::Loop& loop, int fd, Description description, Events events)
    : loop_(loop), fd_(fd), description_(description), events_(std::move(events)) {}

void Sink::choose_way() {
    struct stat status {};
    ::fstat(fd_, &status);
    if (S_ISSOCK(status.st_mode)) {
        way_ = Way::socket;
    } else if (!S_ISFIFO(status.st_mode) && !(S_ISCHR(status.st_mode) && ::isatty(fd_) != 0)) {
        way_ = Way::plain;
    } else if (description_ == Description::exclusive) {
        way_ = Way::nonblocking;
    } else {
        // This fails without /proc, and for another user's pipe.
        constexpr int flags = O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY;
        if (!is_pty_master(fd_)) reopened_.reset(::open(fmt::format("/proc/self/fd/{}", fd_).c_str(), flags));
        if (reopened_) fd_ = reopened_.get();
        way_ = reopened_ ? Way::nonblocking : Way::polled;
    }
}

ssize_t Sink::write_piece(std::string_view lines) const {
    if (way_ == Way::plain) return ::write(fd_, lines.data(), lines.size());
    // Up to PIPE_BUF a write is all or nothing, so that no other writer can land in the middle of a line.
    std::string_view piece = lines_within(lines, PIPE_BUF);
    if (piece.empty()) piece = first_line(lines);
    if (way_ == Way::socket) return ::send(fd_, piece.data(), piece.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (way_ == Way::nonblocking) return ::write(fd_, piece.data(), piece.size());
    if (has_room(fd_, 0ms)) return ::write(fd_, piece.data(), std::min<size_t>(piece.size(), PIPE_BUF));
    errno = EAGAIN;
    return -1;
}

// Returns what has to wait. After an error nothing does: it is lost.
std::string_view Sink::send(std::string_view lines) {
    if (way_ == Way::undecided) choose_way();
    while (!lines.empty()) {
        const ssize_t count = write_piece(torn_ ? "\n" : lines);
        if (count > 0 && torn_) {
            torn_ = mid_line_ = false;
        } else if (count > 0) {
            mid_line_ = lines[static_cast<size_t>(count) - 1] != '\n';
            lines.remove_prefix(static_cast<size_t>(count));
        } else if (count < 0 && errno == EAGAIN) {
            break;
        } else if (count == 0 || errno != EINTR) {
            torn_ = mid_line_;
            lose(lines, std::strerror(count == 0 ? EIO : errno));
            return {};
        }
    }
    return lines;
}

void Sink::lose(std::string_view lines, std::string_view cause) const {
    size_t count = 0;
    for (; !lines.empty(); ++count) take_line(lines);
    if (count > 0) events_.lost(count, cause);
}

void Sink::write(std::string_view lines, size_t queue_limit) {
    if (backlog_ == 0) lines = send(lines);
    std::string_view kept = lines_within(lines, queue_limit - std::min(queue_limit, backlog_));
    if (kept.empty() && backlog_ == 0) kept = first_line(lines);  // part of it may have gone out
    lose(lines.substr(kept.size()), "its reader is too slow");
    if (kept.empty()) return;
    if (queue_.empty() || queue_.back().size() + kept.size() > queue_block_bytes) queue_.emplace_back();
    queue_.back() += kept;
    backlog_ += kept.size();
    await_room();
}

void Sink::await_room() {
    if (awaiting_room_) return;
    if (!room_) {
        // A Watch would make the descriptor non-blocking.
        if (auto set = loop::PollSet::create(loop_, [this](int) { send_queue(); })) room_ = std::move(*set);
    }
    awaiting_room_ = room_ && room_->add(fd_, loop::writable);
    if (awaiting_room_) return;
    if (!retry_) retry_.emplace(loop_, [this] { send_queue(); });
    if (!retry_->is_running()) retry_->start(10ms);
}

void Sink::send_queue() {
    while (!queue_.empty()) {
        const std::string_view block = std::string_view{queue_.front()}.substr(front_sent_);
        const size_t gone = block.size() - send(block).size();
        if (gone > 0) moved_at_ = loop::now();
        backlog_ -= gone;
        front_sent_ += gone;
        if (gone < block.size()) return await_room();
        queue_.pop_front();
        front_sent_ = 0;
    }
    if (std::exchange(awaiting_room_, false)) room_->remove(fd_);
    events_.caught_up();
}

std::string Sink::unsent() const {
    std::string bytes;
    for (const std::string& block : queue_) bytes += block;
    return bytes.erase(0, front_sent_);
}

void Sink::wait_until_sent(Time since) {
    while (backlog_ > 0) {
        const Duration left = std::max(since, moved_at_) + patience_at_exit - loop::now();
        if (left > 0s) {
            // A socket takes more well before poll says so, hence the short waits.
            has_room(fd_, std::min(std::chrono::ceil<std::chrono::milliseconds>(left), 100ms));
        } else {
            for (const std::string& block : queue_) {
                lose(std::string_view{block}.substr(std::exchange(front_sent_, 0)), "nothing read it for 2s");
            }
            queue_.clear();
            backlog_ = 0;
            torn_ = mid_line_;
        }
        send_queue();
    }
}

}  // namespace supd::logs
