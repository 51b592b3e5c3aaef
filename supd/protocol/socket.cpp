#include "supd/protocol/socket.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstddef>

#include "supd/base/text.hpp"

namespace supd::protocol {

Result<SocketAddress> socket_address(std::string_view address) {
    SocketAddress result;
    constexpr size_t longest = sizeof result.storage.sun_path - 1;
    if (address.empty() || address == "@")
        return failure("the socket's name is empty; give a path, or @NAME");
    if (address.size() > longest) {
        return Error{fmt::format("the socket's path {} has {} bytes, and Linux allows {}; give --socket a "
                                 "shorter or a relative path",
                                 printable(address), address.size(), longest),
                     ENAMETOOLONG};
    }
    result.storage.sun_family = AF_UNIX;
    address.copy(result.storage.sun_path, longest);
    if (is_abstract(address)) result.storage.sun_path[0] = '\0';
    result.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + address.size());
    return result;
}

Result<UniqueFd> connect_to(std::string_view address, Duration patience) {
    const auto target = socket_address(address);
    if (!target) return target.error();
    UniqueFd fd{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    if (!fd) return errno_error("cannot make a socket");
    if (::connect(fd.get(), target->get(), target->size) == 0) return fd;
    if (errno == EAGAIN && patience > 0s) {
        // A full queue cannot be polled for: only a blocking connect waits for room in it.
        const auto micros =
            std::chrono::ceil<std::chrono::microseconds>(std::min<Duration>(patience, 24h)).count();
        const timeval limit{micros / 1'000'000, micros % 1'000'000};
        ::setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
        ::fcntl(fd.get(), F_SETFL, 0);
        if (::connect(fd.get(), target->get(), target->size) == 0 &&
            ::fcntl(fd.get(), F_SETFL, O_NONBLOCK) == 0) {
            return fd;
        }
    }
    return errno_error("cannot connect to {}", printable(address));
}

bool is_listening(std::string_view address) {
    const auto connection = connect_to(address);
    return connection || connection.error().code == EAGAIN;
}

Result<ucred> peer_of(int connection) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (::getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
        return errno_error("cannot tell who is at the other end of the socket");
    }
    return peer;
}

Result<> check_server(int connection, std::string_view address) {
    const uid_t self = ::geteuid();
    if (self == 0) return {};
    const auto server = peer_of(connection);
    if (!server) return server.error();
    if (server->uid == self || server->uid == 0) return {};
    return Error{fmt::format("this user is not allowed to use the supd on {}, which belongs to uid {}; run "
                             "supctl as that user, or as root",
                             printable(address), server->uid),
                 EPERM};
}

}  // namespace supd::protocol
