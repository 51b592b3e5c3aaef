#include "supd/process/listen_sockets.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <climits>

#include "supd/base/text.hpp"
#include "supd/spec/address.hpp"

namespace supd::process {
namespace {

constexpr std::string_view unix_prefix = "unix:";

template <typename Address>
const sockaddr* as_socket_address(const Address& address) {
    return reinterpret_cast<const sockaddr*>(&address);
}

void set_option(const UniqueFd& fd, int level, int option, int value) {
    ::setsockopt(fd.get(), level, option, &value, sizeof value);
}

// 0 if there is no socket at `path`.
uint64_t socket_inode(const std::string& path) {
    struct stat status {};
    return ::lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// Sockets are left blocking, as systemd passes them.
template <typename Address>
Result<UniqueFd> bind_internet(const std::string& key, int family, int type, const Address& address) {
    UniqueFd fd{::socket(family, type | SOCK_CLOEXEC, 0)};
    // For UDP the option would let a second program share the port unnoticed.
    if (fd && type == SOCK_STREAM) set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    // Without IPV6_V6ONLY, "[::]" and "0.0.0.0" could not both be listed with one port.
    if (fd && family == AF_INET6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    if (!fd || ::bind(fd.get(), as_socket_address(address), sizeof address) < 0 ||
        (type == SOCK_STREAM && ::listen(fd.get(), INT_MAX) < 0)) {
        return errno_error("cannot listen on {}", printable(key));
    }
    return fd;
}

Result<UniqueFd> listen_on_port(const std::string& key, int type) {
    const Result<spec::HostPort> where = spec::parse_host_port(key.substr(key.find(':') + 1));
    if (!where) return where.error();
    sockaddr_in v4{AF_INET, htons(where->port)};
    sockaddr_in6 v6{AF_INET6, htons(where->port)};
    if (::inet_pton(AF_INET, where->host.c_str(), &v4.sin_addr) == 1) {
        return bind_internet(key, AF_INET, type, v4);
    }
    if (::inet_pton(AF_INET6, where->host.c_str(), &v6.sin6_addr) == 1) {
        return bind_internet(key, AF_INET6, type, v6);
    }
    return failure(R"(cannot listen on {}: the host must be an IP address, "localhost" or "*")",
                   printable(key));
}

Result<> clear_stale_path(const std::string& path, const sockaddr_un& address) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) < 0) return {};
    if (!S_ISSOCK(status.st_mode)) {
        return Error{fmt::format("cannot listen on {}: something that is not a socket is there; move it, "
                                 "or choose another path",
                                 printable(path)),
                     EEXIST};
    }
    // Connecting a datagram socket shows whether a stream socket is bound there, and gives its owner no
    // connection.
    const UniqueFd probe{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    if (probe &&
        (::connect(probe.get(), as_socket_address(address), sizeof address) == 0 || errno == EPROTOTYPE)) {
        return Error{fmt::format("cannot listen on {}: another program listens there", printable(path)),
                     EADDRINUSE};
    }
    if (errno == ECONNREFUSED && ::unlink(path.c_str()) == 0) return {};
    return errno_error("cannot replace the old socket {}", printable(path));
}

// Neither call follows a symbolic link, with which another user may have replaced the socket.
Result<> set_access(const std::string& path, const spec::ExecContext& exec_context,
                    std::string_view instance) {
    if (!exec_context.listen_owner.empty()) {
        const Result<Account> owner = find_account(spec::for_instance(exec_context.listen_owner, instance));
        if (!owner) return owner.error();
        if (::lchown(path.c_str(), owner->identity.uid, owner->identity.gid) < 0) {
            return errno_error("cannot give {} to {}", printable(path), printable(owner->name));
        }
    }
    struct stat status {};
    const std::optional<uint32_t> mode = exec_context.listen_mode;
    if (!mode || (::lstat(path.c_str(), &status) == 0 && (status.st_mode & ALLPERMS) == *mode)) return {};
    if (::fchmodat(AT_FDCWD, path.c_str(), *mode, AT_SYMLINK_NOFOLLOW) == 0) return {};
    return errno_error("cannot set the mode of {}", printable(path));
}

Result<UniqueFd> listen_on_path(const std::string& path, std::optional<uint32_t> mode) {
    sockaddr_un address{AF_UNIX};
    if (path.size() >= sizeof address.sun_path) {
        return Error{fmt::format("cannot listen on {}: a socket's path can have {} bytes at most",
                                 printable(path), sizeof address.sun_path - 1),
                     ENAMETOOLONG};
    }
    path.copy(address.sun_path, path.size());
    if (const Result<> cleared = clear_stale_path(path, address); !cleared) return cleared.error();
    UniqueFd fd{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    // Create the file with its final mode, so that it is never more accessible than was asked.
    const mode_t old_umask = mode ? ::umask(~*mode & ACCESSPERMS) : 0;
    const bool bound = fd && ::bind(fd.get(), as_socket_address(address), sizeof address) == 0;
    if (mode) ::umask(old_umask);
    if (!bound || ::listen(fd.get(), INT_MAX) < 0) return errno_error("cannot listen on {}", printable(path));
    return fd;
}

}  // namespace

std::string ListenSockets::key_of(const spec::Listen& listen, std::string_view instance) {
    std::string address = spec::for_instance(listen.address, instance);
    if (listen.kind == spec::Listen::Kind::unix_socket) return std::string{unix_prefix} + address;
    const size_t colon = std::min(address.rfind(':'), address.size());
    const std::string host = keyword_form(address.substr(0, colon));
    if (host == "localhost") address.replace(0, colon, "127.0.0.1");
    if (host.empty() || host == "*") address.replace(0, colon, "0.0.0.0");
    return (listen.kind == spec::Listen::Kind::tcp ? "tcp:" : "udp:") + address;
}

Result<std::vector<NamedDescriptor>> ListenSockets::acquire(const spec::ExecContext& exec_context,
                                                            std::string_view instance,
                                                            std::string_view worker) {
    std::vector<NamedDescriptor> sockets;
    for (const spec::Listen& listen : exec_context.listen) {
        const std::string key = key_of(listen, instance);
        const bool has_path = listen.kind == spec::Listen::Kind::unix_socket;
        const std::string path = has_path ? key.substr(unix_prefix.size()) : "";
        auto bound = sockets_.find(key);
        // Some servers unlink their socket as they stop. No client could reach ours then, so bind a new one.
        if (bound != sockets_.end() && has_path && socket_inode(path) != bound->second.inode) {
            sockets_.erase(std::exchange(bound, sockets_.end()));
        }
        // Some servers call shutdown() on their socket, which stops it listening in every process that has
        // it.
        if (bound != sockets_.end() && listen.kind == spec::Listen::Kind::tcp) {
            ::listen(bound->second.fd.get(), INT_MAX);
        }
        if (bound == sockets_.end()) {
            const int type = listen.kind == spec::Listen::Kind::udp ? SOCK_DGRAM : SOCK_STREAM;
            auto fd = has_path ? listen_on_path(path, exec_context.listen_mode) : listen_on_port(key, type);
            if (!fd) return fd.error();
            bound =
                sockets_.emplace(key, BoundSocket{std::move(*fd), has_path ? socket_inode(path) : 0}).first;
        }
        // Set the owner and mode at each start, since a reload may have changed them.
        if (const Result<> set = has_path ? set_access(path, exec_context, instance) : Result<>{}; !set) {
            return set.error();
        }
        std::string name{worker};
        std::replace(name.begin(), name.end(), ':', '_');  // ":" separates the names in LISTEN_FDNAMES
        sockets.push_back({std::move(name), bound->second.fd.get()});
    }
    return sockets;
}

void ListenSockets::close_all_except(const std::set<std::string>& keys) {
    std::erase_if(sockets_, [&](const auto& entry) {
        const auto& [key, bound] = entry;
        if (keys.contains(key)) return false;
        const std::string path = bound.inode != 0 ? key.substr(unix_prefix.size()) : "";
        if (!path.empty() && socket_inode(path) == bound.inode) ::unlink(path.c_str());
        return true;
    });
}

std::vector<SavedSocket> ListenSockets::save() const {
    std::vector<SavedSocket> saved;
    saved.reserve(sockets_.size());
    for (const auto& [key, bound] : sockets_) saved.push_back({key, bound.fd.get(), bound.inode});
    return saved;
}

void ListenSockets::restore(const std::vector<SavedSocket>& saved) {
    for (const SavedSocket& each : saved) {
        if (::fcntl(each.fd, F_SETFD, FD_CLOEXEC) == 0) sockets_[each.key] = {UniqueFd{each.fd}, each.inode};
    }
}

}  // namespace supd::process
