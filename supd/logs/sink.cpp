#include "supd/logs/sink.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>

#include "supd/base/bounds.hpp"
#include "supd/base/pretty_heads.hpp"
#include "supd/logs/format.hpp"

namespace supd::logs {
namespace {

constexpr size_t queue_block_bytes = 64 * bounds::kib;
constexpr Duration stall_timeout_at_exit = 2s;

bool poll_writable(int fd, std::chrono::milliseconds wait) {
    pollfd request{.fd = fd, .events = POLLOUT};
    return ::poll(&request, 1, static_cast<int>(wait.count())) > 0;
}

// Reopening a pty master would create a new terminal.
bool is_pty_master(int fd) {
    unsigned number = 0;
    return ::ioctl(fd, TIOCGPTN, &number) == 0;
}

}  // namespace

Sink::Sink(loop::Loop& loop, int fd, WriteMode write_mode, Events events)
    : loop_(loop), fd_(fd), events_(std::move(events)), write_mode_(write_mode) {}

void Sink::choose_write_mode() {
    struct stat status {};
    ::fstat(fd_, &status);
    if (S_ISSOCK(status.st_mode)) {
        write_mode_ = WriteMode::socket;
    } else if (!S_ISFIFO(status.st_mode) && !(S_ISCHR(status.st_mode) && ::isatty(fd_) != 0)) {
        write_mode_ = WriteMode::direct;
    } else {
        // Reopening gives supd a file description of its own, which can be non-blocking. It fails without
        // /proc, and for another user's pipe.
        constexpr int flags = O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY;
        if (!is_pty_master(fd_)) reopened_.reset(::open(fmt::format("/proc/self/fd/{}", fd_).c_str(), flags));
        if (reopened_) fd_ = reopened_.get();
        write_mode_ = reopened_ ? WriteMode::nonblocking : WriteMode::poll_first;
    }
}

LinePrinter* Sink::terminal() {
    if (!is_terminal_) is_terminal_ = ::isatty(fd_) == 1;
    if (*is_terminal_ && !terminal_) terminal_ = std::make_unique<LinePrinter>(fd_, Colour::kept);
    return terminal_.get();
}

bool Sink::has_colour() {
    if (!has_colour_) has_colour_ = wants_colour(fd_);
    return *has_colour_;
}

void Sink::end_unfinished_line() {
    std::string newline;
    if (terminal_) terminal_->end_line(newline);
    if (!newline.empty()) write(newline, SIZE_MAX);
}

ssize_t Sink::write_chunk(std::string_view lines) const {
    if (write_mode_ == WriteMode::direct) return ::write(fd_, lines.data(), lines.size());
    // A write of up to PIPE_BUF bytes is atomic, so another writer's output cannot split a line.
    std::string_view chunk = lines_within(lines, PIPE_BUF);
    if (chunk.empty()) chunk = first_line(lines);
    if (write_mode_ == WriteMode::socket)
        return ::send(fd_, chunk.data(), chunk.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (write_mode_ == WriteMode::nonblocking) return ::write(fd_, chunk.data(), chunk.size());
    if (poll_writable(fd_, 0ms)) return ::write(fd_, chunk.data(), std::min<size_t>(chunk.size(), PIPE_BUF));
    errno = EAGAIN;
    return -1;
}

// Returns the part that would block. After a write error it reports the rest as lost, and returns nothing.
std::string_view Sink::send(std::string_view lines) {
    if (write_mode_ == WriteMode::undecided) choose_write_mode();
    while (!lines.empty()) {
        const ssize_t count = write_chunk(needs_newline_ ? "\n" : lines);
        if (count > 0 && needs_newline_) {
            needs_newline_ = mid_line_ = false;
        } else if (count > 0) {
            mid_line_ = lines[static_cast<size_t>(count) - 1] != '\n';
            lines.remove_prefix(static_cast<size_t>(count));
        } else if (count < 0 && errno == EAGAIN) {
            break;
        } else if (count == 0 || errno != EINTR) {
            needs_newline_ = mid_line_;
            report_lost(lines, std::strerror(count == 0 ? EIO : errno));
            return {};
        }
    }
    return lines;
}

void Sink::report_lost(std::string_view lines, std::string_view cause) const {
    if (!lines.empty()) events_.lost(count_lines(lines), cause);
}

void Sink::write(std::string_view lines, size_t queue_limit) {
    if (backlog_ == 0) lines = send(lines);
    std::string_view kept = lines_within(lines, queue_limit - std::min(queue_limit, backlog_));
    if (kept.empty() && backlog_ == 0) kept = first_line(lines);  // part of this line may be written already
    report_lost(lines.substr(kept.size()), "its reader is too slow");
    if (kept.empty()) return;
    if (queue_.empty() || queue_.back().size() + kept.size() > queue_block_bytes) queue_.emplace_back();
    queue_.back() += kept;
    backlog_ += kept.size();
    watch_writable();
}

void Sink::watch_writable() {
    if (watching_writable_) return;
    if (!writable_set_) {
        // A Watch would make the descriptor non-blocking.
        if (auto set = loop::PollSet::create(loop_, [this](int) { send_queue(); }))
            writable_set_ = std::move(*set);
    }
    watching_writable_ = writable_set_ && writable_set_->add(fd_, loop::writable);
    if (watching_writable_) return;
    if (!retry_) retry_.emplace(loop_, [this] { send_queue(); });
    if (!retry_->is_running()) retry_->start(10ms);
}

void Sink::send_queue() {
    while (!queue_.empty()) {
        const std::string_view block = std::string_view{queue_.front()}.substr(front_sent_);
        const size_t consumed = block.size() - send(block).size();
        if (consumed > 0) last_progress_ = loop::now();
        backlog_ -= consumed;
        front_sent_ += consumed;
        if (consumed < block.size()) return watch_writable();
        queue_.pop_front();
        front_sent_ = 0;
    }
    if (std::exchange(watching_writable_, false)) writable_set_->remove(fd_);
    events_.queue_emptied();
}

std::string Sink::unsent() const {
    std::string bytes;
    for (const std::string& block : queue_) bytes += block;
    return bytes.erase(0, front_sent_);
}

void Sink::wait_until_sent(Time finish_began) {
    while (backlog_ > 0) {
        const Duration left = std::max(finish_began, last_progress_) + stall_timeout_at_exit - loop::now();
        if (left > 0s) {
            // A socket accepts data well before poll reports it writable, so retry at least every 100 ms.
            poll_writable(fd_, std::min(std::chrono::ceil<std::chrono::milliseconds>(left), 100ms));
        } else {
            for (const std::string& block : queue_) {
                report_lost(std::string_view{block}.substr(std::exchange(front_sent_, 0)),
                            "nothing read it for 2s");
            }
            queue_.clear();
            backlog_ = 0;
            needs_newline_ = mid_line_;
        }
        send_queue();
    }
}

}  // namespace supd::logs
