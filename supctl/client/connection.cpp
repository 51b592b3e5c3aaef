#include "supctl/client/connection.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/protocol/socket.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supctl {
namespace {

Duration time_left(Time deadline) {
    return std::clamp<Duration>(deadline - std::chrono::steady_clock::now(), 0s, 24h);
}

Error no_answer_in_time() {
    return with_exit_status(ExitStatus::timed_out, failure("supd did not answer in time"));
}

Error explain_connect_error(const Error& error, const std::string& socket) {
    switch (error.code) {
    case ENOENT:
    case ENOTDIR:
    case ECONNREFUSED:
        return with_exit_status(ExitStatus::no_daemon,
                                failure("no supd is listening on {}", printable(socket)));
    case EACCES: return not_allowed(socket);
    case EAGAIN: return no_answer_in_time();
    case 0:
    case ENAMETOOLONG: return with_exit_status(ExitStatus::usage_error, error);
    default: return error;
    }
}

bool is_subscription(const request::Any& body) {
    if (const auto* spawn = std::get_if<request::Spawn>(&body)) return spawn->follow;
    return std::holds_alternative<request::Monitor>(body) || std::holds_alternative<request::Logs>(body) ||
           std::holds_alternative<request::Events>(body);
}

}  // namespace

Error not_allowed(const std::string& socket) {
    return failure("this user is not allowed to use the supd on {}; run supctl as its user, or as root",
                   printable(socket));
}

Result<Connection> Connection::open(const std::string& socket, const protocol::Request& request,
                                    Time deadline) {
    auto fd = protocol::connect_to(socket, time_left(deadline));
    if (!fd) return explain_connect_error(fd.error(), socket);
    // A member of a read_group asks another user's supd. It does not trust a name that anyone could have
    // bound, unless the supd above has given it.
    // A user whom `socket_mode` lets in also controls it, but not on a default socket, which anyone can leave
    // in /tmp.
    const bool may_be_anothers = protocol::only_reads(request.body)
                                     ? !protocol::is_abstract(socket) || protocol::is_child_socket(socket)
                                     : protocol::only_operates(request.body) &&
                                           !protocol::is_abstract(socket) &&
                                           !protocol::is_default_socket(socket);
    const Result<> trusted = may_be_anothers ? Result<>{} : protocol::check_server(fd->get(), socket);
    if (!trusted) return trusted.error();
    // The pid that listened may be that of a daemon which has since been replaced.
    const int passes_credentials = 1;
    if (std::holds_alternative<request::Exec>(request.body))
        ::setsockopt(fd->get(), SOL_SOCKET, SO_PASSCRED, &passes_credentials, sizeof passes_credentials);
    Connection connection{std::move(*fd), is_subscription(request.body)};
    if (const auto sent = connection.send(protocol::encode(request), deadline); !sent) return sent.error();
    return connection;
}

Result<> Connection::send(std::string_view bytes, Time deadline) {
    while (!bytes.empty()) {
        const ssize_t sent = ::send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (sent >= 0) {
            bytes.remove_prefix(static_cast<size_t>(sent));
        } else if (errno == EPIPE || errno == ECONNRESET) {
            break;  // supd sends its error before it closes, and that line can still be read
        } else if (errno != EAGAIN) {
            return errno_error("cannot write to supd");
        } else if (auto ready = await(POLLOUT, deadline); !ready) {
            return ready;
        }
    }
    return {};
}

Result<> Connection::await(short events, Time deadline) const {
    // A subscription also watches stdout. Otherwise it would outlive its reader (`| head`, a lost ssh
    // session) until the next line had to be written.
    std::array<pollfd, 2> watched{{{fd_.get(), events, 0}, {is_subscription_ ? STDOUT_FILENO : -1, 0, 0}}};
    while (true) {
        const auto wait = std::chrono::ceil<std::chrono::milliseconds>(time_left(deadline));
        if (::poll(watched.data(), watched.size(), static_cast<int>(wait.count())) < 0 && errno != EINTR) {
            return errno_error("cannot wait for supd");
        }
        if (watched[1].revents != 0) {
            std::raise(SIGPIPE);
            return failure("nothing reads the output any more");
        }
        if (watched[0].revents != 0) return {};
        if (wait == 0ms) return no_answer_in_time();
    }
}

std::optional<protocol::Line> Connection::take_line() {
    const size_t end = received_.find('\n', searched_);
    searched_ = end == std::string::npos ? received_.size() : end + 1;
    if (end == std::string::npos) return std::nullopt;
    const size_t begin = std::exchange(taken_, searched_);
    return protocol::parse_line(std::string_view{received_}.substr(begin, end - begin));
}

Result<bool> Connection::receive(Time deadline) {
    received_.erase(0, taken_);
    searched_ -= std::exchange(taken_, 0);
    if (const auto ready = await(POLLIN, deadline); !ready) return ready.error();
    std::array<char, 64 * bounds::kib> chunk;
    iovec into{chunk.data(), chunk.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
    msghdr message{
        .msg_iov = &into, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
    const ssize_t count = ::recvmsg(fd_.get(), &message, MSG_CMSG_CLOEXEC);
    if (const cmsghdr* header = CMSG_FIRSTHDR(&message);
        count > 0 && header != nullptr && header->cmsg_type == SCM_CREDENTIALS) {
        ucred writer{};
        std::memcpy(&writer, CMSG_DATA(header), sizeof writer);
        last_writer_ = writer.pid;
    }
    if (count < 0 && errno != ECONNRESET) return errno_error("cannot read from supd");
    if (count > 0) received_.append(chunk.data(), static_cast<size_t>(count));
    return count > 0;
}

Result<Sender> Connection::sender() const {
    const Result<ucred> listener = protocol::peer_of(fd_.get());
    if (!listener) return listener.error();
    return Sender{last_writer_, listener->uid};
}

}  // namespace supctl
