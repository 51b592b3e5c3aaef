#include "supd/probes/notify.hpp"

#include <fcntl.h>
#include <sys/un.h>

#include <array>

#include "supd/base/text.hpp"
#include "supd/loop/blocking_call.hpp"
#include "supd/probes/endpoint.hpp"

namespace supd::probes {
namespace {

constexpr size_t messages_per_iteration = 16;
constexpr size_t messages_at_exit = 1024;        // above net.unix.max_dgram_qlen: 10, or 512 under systemd
constexpr size_t descriptors_per_message = 253;  // the kernel's SCM_MAX_FD
constexpr size_t control_bytes =
    CMSG_SPACE(sizeof(ucred)) + CMSG_SPACE(descriptors_per_message * sizeof(int));

struct Datagram {
    std::string text;
    std::optional<ucred> sender;
    std::vector<UniqueFd> descriptors;
};

std::optional<Datagram> peek_datagram(int socket) {
    std::array<char, notify_message_bytes + 1> text;  // the extra byte detects an overlong message
    alignas(cmsghdr) char control[control_bytes];
    iovec part{text.data(), text.size()};
    msghdr header{
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    const ssize_t count = ::recvmsg(socket, &header, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count < 0) return std::nullopt;
    Datagram datagram{{text.data(), static_cast<size_t>(count)}};
    for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr; item = CMSG_NXTHDR(&header, item)) {
        if (item->cmsg_type == SCM_CREDENTIALS) {
            std::memcpy(&datagram.sender.emplace(), CMSG_DATA(item), sizeof(ucred));
        } else if (item->cmsg_type == SCM_RIGHTS) {
            for (size_t offset = 0; CMSG_LEN(offset) < item->cmsg_len; offset += sizeof(int)) {
                int fd = -1;
                std::memcpy(&fd, CMSG_DATA(item) + offset, sizeof fd);
                datagram.descriptors.emplace_back(fd);
            }
        }
    }
    return datagram;
}

}  // namespace

Result<std::unique_ptr<NotifySocket>> NotifySocket::create(loop::Loop& loop, Accepts accepts,
                                                           Deliver deliver) {
    UniqueFd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    // Binding to an address that has only the family makes the kernel pick an abstract name.
    const sockaddr any_name{.sa_family = AF_UNIX};
    if (!socket || ::bind(socket.get(), &any_name, sizeof(sa_family_t)) < 0) {
        return errno_error("cannot make a notify socket");
    }
    return adopt(loop, std::move(socket), std::move(accepts), std::move(deliver));
}

Result<std::unique_ptr<NotifySocket>> NotifySocket::adopt(loop::Loop& loop, UniqueFd socket, Accepts accepts,
                                                          Deliver deliver) {
    sockaddr_un name{};
    socklen_t size = sizeof name - 1;
    const int on = 1;
    if (::setsockopt(socket.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) < 0 ||
        ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&name), &size) < 0 ||
        ::fcntl(socket.get(), F_SETFD, FD_CLOEXEC) < 0) {
        return errno_error("cannot use a notify socket");
    }
    std::unique_ptr<NotifySocket> notify{new NotifySocket{loop}};
    notify->socket_ = std::move(socket);
    if (name.sun_path[0] == '\0') name.sun_path[0] = '@';
    notify->address_ = name.sun_path;
    notify->callbacks_ = std::make_shared<Callbacks>(Callbacks{std::move(accepts), std::move(deliver)});
    auto watch = loop::Watch::create(loop, notify->fd(), loop::readable, [self = notify.get()](unsigned) {
        self->receive(messages_per_iteration);
    });
    if (!watch) return watch.error();
    notify->watch_ = std::move(*watch);
    return notify;
}

NotifySocket::~NotifySocket() {
    if (!address_.starts_with('/')) return;
    const auto remove_file = [path = address_] {
        ::unlink(path.c_str());
        return Result<>{};
    };
    loop::BlockingCall::start(loop_, remove_file, [](const Result<>&) {}).detach();
}

void NotifySocket::drain() { receive(messages_at_exit); }

void NotifySocket::receive(size_t max_messages) {
    const std::weak_ptr<Callbacks> alive = callbacks_;
    for (size_t count = 0; count < max_messages; ++count) {
        std::optional<Datagram> datagram = peek_datagram(fd());
        if (!datagram) return;
        if (const std::shared_ptr<Callbacks> callbacks = callbacks_;
            datagram->sender && callbacks->accepts(datagram->sender->uid, datagram->sender->pid)) {
            NotifyMessage message = parse_notify_message(datagram->text);
            // Closing the descriptor of BARRIER=1 tells the sender that its earlier messages have been
            // handled.
            if (!message.fd_store) datagram->descriptors.clear();
            if (!message.barrier && message != NotifyMessage{}) {
                message.sender_pid = datagram->sender->pid;
                callbacks->deliver(message, datagram->descriptors);
            }
        }
        if (alive.expired()) return;
        // Only now, so that a crash of the daemon repeats the message rather than losing it.
        ::recv(fd(), nullptr, 0, MSG_DONTWAIT);
    }
}

Result<> send_notification(int socket, std::string_view address, std::string_view message) {
    if (!address.starts_with('/') && !address.starts_with('@')) {
        return failure(R"(NOTIFY_SOCKET is "{}"; it must start with "/" or "@")", printable(address));
    }
    const auto endpoint = unix_endpoint(address);
    if (!endpoint) return failure("cannot use NOTIFY_SOCKET: {}", endpoint.error().message);
    if (::sendto(socket, message.data(), message.size(), MSG_NOSIGNAL, endpoint->address(), endpoint->size) <
        0) {
        return errno_error("cannot notify {}", printable(address));
    }
    return {};
}

}  // namespace supd::probes
