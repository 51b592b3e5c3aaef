#include "supd/control/socket_lock.hpp"

#include <sys/stat.h>

#include "supd/base/hash.hpp"
#include "supd/base/text.hpp"
#include "supd/protocol/socket.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::control {
namespace {

// Containers and chroots can share abstract names, though the same path is a different file in each.
std::string lock_name(std::string_view path) {
    struct stat mounts {};
    struct stat root {};
    ::stat("/proc/self/ns/mnt", &mounts);
    ::stat("/", &root);
    const std::string scope = fmt::format("{} {} {} {}", mounts.st_ino, root.st_dev, root.st_ino, path);
    return fmt::format("@supd-lock-{}-{:016x}", ::geteuid(), stable_hash(scope));
}

// A default socket stands for its tree file, in whichever runtime directory it is.
std::vector<std::string> locked_paths(const std::string& socket, const std::string& tree_file) {
    if (socket.empty() || protocol::is_abstract(socket)) return {};
    if (!protocol::is_default_socket(socket)) return {socket};
    std::vector<std::string> paths{std::string{protocol::socket_name(socket)}};
    if (!tree_file.starts_with("/dev/")) paths.push_back(tree_file);  // /dev/stdin is no one file
    return paths;
}

// Anyone can bind an abstract name, and another user must not keep supd from starting.
bool is_held_by_own_user(const std::string& name) {
    const Result<UniqueFd> connection = protocol::connect_to(name);
    if (!connection) return false;
    const Result<ucred> holder = protocol::peer_of(connection->get());
    return holder && holder->uid == ::geteuid();
}

// Closed if the name is taken.
UniqueFd bind_name(const std::string& name) {
    const Result<protocol::SocketAddress> address = protocol::socket_address(name);
    UniqueFd fd{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    if (fd && ::bind(fd.get(), address->get(), address->size) < 0) fd.reset();
    return fd;
}

}  // namespace

Result<SocketLock> SocketLock::take(const std::string& socket, const std::string& tree_file, bool is_listed) {
    SocketLock lock;
    for (const std::string& path : locked_paths(socket, tree_file)) {
        const std::string name = lock_name(path);
        if (UniqueFd fd = bind_name(name)) {
            ::listen(fd.get(), SOMAXCONN);
            lock.names_.push_back(std::move(fd));
        } else if (is_held_by_own_user(name)) {
            return Error{fmt::format("another supd is already running {}; stop it with `supctl shutdown`, or "
                                     "give this one a --socket of its own",
                                     printable(path == tree_file ? path : "on " + socket)),
                         EADDRINUSE};
        }
    }
    if (is_listed && socket.starts_with('/') && !protocol::is_default_socket(socket))
        lock.names_.push_back(bind_name(protocol::listing_name(socket)));
    return lock;
}

}  // namespace supd::control
