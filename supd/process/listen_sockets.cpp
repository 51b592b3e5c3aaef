#include "supd/process/listen_sockets.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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

// No call here follows a symbolic link, with which another user may have replaced the socket.
Result<> set_access(const std::string& path, const std::string& user, std::optional<uint32_t> mode) {
    if (!user.empty()) {
        const Result<Account> owner = find_account(user);
        if (!owner) return owner.error();
        if (::lchown(path.c_str(), owner->identity.uid, owner->identity.gid) < 0) {
            return errno_error("cannot give {} to {}", printable(path), printable(owner->name));
        }
    }
    struct stat status {};
    if (!mode || (::lstat(path.c_str(), &status) == 0 && (status.st_mode & ALLPERMS) == *mode)) return {};
    if (::fchmodat(AT_FDCWD, path.c_str(), *mode, AT_SYMLINK_NOFOLLOW) == 0) return {};
    // Before 2.39, glibc needs /proc for that.
    constexpr long fchmodat2 = 452;
    if (errno == EOPNOTSUPP &&
        ::syscall(fchmodat2, AT_FDCWD, path.c_str(), *mode, AT_SYMLINK_NOFOLLOW) == 0) {
        return {};
    }
    return errno_error("cannot set the mode of {}", printable(path));
}

Result<> check_length(const std::string& path) {
    constexpr size_t longest = sizeof(sockaddr_un::sun_path) - 1;
    if (path.size() <= longest) return {};
    return Error{fmt::format("cannot listen on {}: a socket's path can have {} bytes at most",
                             printable(path), longest),
                 ENAMETOOLONG};
}

Result<UniqueFd> listen_on_path(const std::string& path, std::optional<uint32_t> mode) {
    if (const Result<> fits = check_length(path); !fits) return fits.error();
    sockaddr_un address{AF_UNIX};
    path.copy(address.sun_path, path.size());
    if (const Result<> cleared = clear_stale_path(path, address); !cleared) return cleared.error();
    UniqueFd fd{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    // The file gets the socket's mode less the umask, so it is never more accessible than was asked.
    if (fd && mode) ::fchmod(fd.get(), *mode);
    const bool bound = fd && ::bind(fd.get(), as_socket_address(address), sizeof address) == 0;
    if (!bound || ::listen(fd.get(), INT_MAX) < 0) return errno_error("cannot listen on {}", printable(path));
    return fd;
}

struct OpenedPath {
    bool is_lost = false;  // the socket that was bound before is no longer at the path
    UniqueFd fd;           // if a new one was bound
    uint64_t inode = 0;
    Result<> result;
};

OpenedPath open_unix_socket(const std::string& path, uint64_t bound_inode, const std::string& user,
                            std::optional<uint32_t> mode) {
    OpenedPath opened;
    // Some servers unlink their socket as they stop. No client could reach ours then, so bind a new one.
    if (bound_inode == 0 || socket_inode(path) != bound_inode) {
        Result<UniqueFd> fd = listen_on_path(path, mode);
        if (!fd) return {.is_lost = true, .result = fd.error()};
        opened = {true, std::move(*fd), socket_inode(path)};
    }
    // Set the owner and mode at each start, since a reload may have changed them.
    opened.result = set_access(path, user, mode);
    return opened;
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

Result<> ListenSockets::check(const std::string& key) {
    if (!key.starts_with(unix_prefix)) {
        // UDP has the same rules for addresses and low ports as TCP, and no client can connect to it.
        const Result<UniqueFd> fd = listen_on_port(key, SOCK_DGRAM);
        return fd || fd.error().code == EADDRINUSE ? Result<>{} : fd.error();
    }
    const std::string path = key.substr(unix_prefix.size());
    const std::string directory = path.substr(0, path.rfind('/') + 1);
    if (::access(directory.c_str(), W_OK) < 0)
        return errno_error("cannot make a socket in {}", printable(directory));
    if (struct stat status{}; ::lstat(path.c_str(), &status) == 0 && !S_ISSOCK(status.st_mode))
        return failure("{} is not a socket; move it, or choose another path", printable(path));
    return check_length(path);
}

void ListenSockets::add(const std::string& key, UniqueFd fd, uint64_t inode) {
    const BoundSocket& bound = sockets_[key] = {std::move(fd), inode};
    on_change_(SocketOpened{{key, bound.fd.get(), inode}});
}

void ListenSockets::remove(const std::string& key) {
    const auto closed_on_return = sockets_.extract(key);
    if (!closed_on_return.empty()) on_change_(SocketClosed{key});
}

uint64_t ListenSockets::inode_of(const std::string& key) const {
    const auto bound = sockets_.find(key);
    return bound != sockets_.end() ? bound->second.inode : 0;
}

loop::BlockingQueues::Ticket ListenSockets::open_path(const std::string& key,
                                                      const spec::ExecContext& exec_context,
                                                      std::string_view instance,
                                                      std::function<void(Result<>)> done) {
    wanted_.insert(key);
    const auto make_work = [this, key, user = spec::for_instance(exec_context.listen_owner, instance),
                            mode = exec_context.listen_mode] {
        return [key, user, mode, inode = inode_of(key)]() -> Result<OpenedPath> {
            return open_unix_socket(key.substr(unix_prefix.size()), inode, user, mode);
        };
    };
    const auto record = [this, key, done = std::move(done)](Result<OpenedPath> opened) {
        if (!opened) return done(opened.error());
        if (opened->is_lost) remove(key);
        if (opened->fd) add(key, std::move(opened->fd), opened->inode);
        done(opened->result);
    };
    return queues_.push(key, loop::BlockingQueues::Kind::request, make_work, record);
}

Result<> ListenSockets::open_port(const std::string& key) {
    const int type = key.starts_with("udp:") ? SOCK_DGRAM : SOCK_STREAM;
    if (const auto bound = sockets_.find(key); bound != sockets_.end()) {
        // Some servers call shutdown() on their socket, which stops it listening in every process that has
        // it.
        if (type == SOCK_STREAM) ::listen(bound->second.fd.get(), INT_MAX);
        return {};
    }
    Result<UniqueFd> fd = listen_on_port(key, type);
    if (!fd) return fd.error();
    wanted_.insert(key);
    add(key, std::move(*fd), 0);
    return {};
}

Result<std::vector<NamedDescriptor>> ListenSockets::acquire(const spec::ExecContext& exec_context,
                                                            std::string_view instance,
                                                            std::string_view worker) {
    std::string name{worker};
    std::replace(name.begin(), name.end(), ':', '_');  // ":" separates the names in LISTEN_FDNAMES
    std::vector<NamedDescriptor> sockets;
    for (const spec::Listen& listen : exec_context.listen) {
        const std::string key = key_of(listen, instance);
        if (listen.kind != spec::Listen::Kind::unix_socket) {
            if (const Result<> opened = open_port(key); !opened) return opened.error();
        }
        const auto bound = sockets_.find(key);
        if (bound == sockets_.end()) return failure("cannot listen on {}: it was removed", printable(key));
        sockets.push_back({name, bound->second.fd.get()});
    }
    return sockets;
}

void ListenSockets::close(const std::string& key) {
    if (wanted_.erase(key) == 0) return;
    if (!key.starts_with(unix_prefix)) return remove(key);
    const auto make_work = [this, key] {
        return [path = key.substr(unix_prefix.size()), inode = inode_of(key)] {
            if (inode != 0 && socket_inode(path) == inode) ::unlink(path.c_str());
            return Result<>{};
        };
    };
    queues_.push(key, loop::BlockingQueues::Kind::awaited, make_work,
                 [this, key](const Result<>&) { remove(key); });
}

void ListenSockets::close_all_except(const std::set<std::string>& keys) {
    std::vector<std::string> unused;
    std::ranges::set_difference(wanted_, keys, std::back_inserter(unused));
    for (const std::string& key : unused) close(key);
}

std::vector<SavedSocket> ListenSockets::save() const {
    std::vector<SavedSocket> saved;
    saved.reserve(sockets_.size());
    for (const auto& [key, bound] : sockets_) saved.push_back({key, bound.fd.get(), bound.inode});
    return saved;
}

void ListenSockets::restore(const std::vector<SavedSocket>& saved) {
    for (const SavedSocket& each : saved) {
        if (::fcntl(each.fd, F_SETFD, FD_CLOEXEC) < 0) {
            on_change_(SocketClosed{each.key});
            continue;
        }
        sockets_[each.key] = {UniqueFd{each.fd}, each.inode};
        wanted_.insert(each.key);
    }
}

}  // namespace supd::process
