#include "supd/control/listener.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <tuple>

#include "supd/base/text.hpp"
#include "supd/protocol/socket.hpp"

namespace supd::control {
namespace {

Error in_use(const std::string& address) {
    return {fmt::format("another supd is already running on {}; stop it with `supctl shutdown`, or give this "
                        "one a --socket of its own",
                        printable(address)),
            EADDRINUSE};
}

// Held from the check for a stale socket until `listen`. Without it, two supds could each find the socket
// stale and remove the other's.
class StartLock {
public:
    StartLock() = default;
    StartLock(const StartLock&) = delete;
    ~StartLock() {
        if (fd_) ::unlink(path_.c_str());
    }

    Result<> take(const std::string& address) {
        path_ = address + ".supd-lock";
        UniqueFd fd{::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)};
        if (!fd) return errno_error("cannot make the socket {}", printable(address));
        if (::flock(fd.get(), LOCK_EX | LOCK_NB) < 0) {
            return errno == EWOULDBLOCK ? in_use(address) : errno_error("cannot lock {}", printable(path_));
        }
        // The previous holder unlinked the lock file after we opened it, so it has just bound the socket.
        if (struct stat status{}; ::fstat(fd.get(), &status) == 0 && status.st_nlink == 0)
            return in_use(address);
        fd_ = std::move(fd);
        return {};
    }

private:
    std::string path_;
    UniqueFd fd_;
};

// Returns whether there was a stale socket.
Result<bool> remove_stale_socket(const std::string& path) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) < 0) return false;
    if (!S_ISSOCK(status.st_mode)) {
        return failure(
            "cannot make the socket {}: something that is not a socket is there; move it away, or "
            "give --socket another path",
            printable(path));
    }
    const auto connection = protocol::connect_to(path);
    if (connection || connection.error().code == EAGAIN) return in_use(path);
    if (connection.error().code == ENOENT) return false;
    if (connection.error().code != ECONNREFUSED) return connection.error();
    if (::unlink(path.c_str()) < 0) return errno_error("cannot remove the old socket {}", printable(path));
    return true;
}

}  // namespace

Result<Listener> Listener::open(const std::string& address, std::optional<uint32_t> read_group,
                                const SocketPermissions& permissions) {
    const auto target = protocol::socket_address(address);
    if (!target) return target.error();
    const bool has_file = !protocol::is_abstract(address);
    StartLock lock;
    Result<bool> was_stale = false;
    if (has_file) {
        if (const auto taken = lock.take(address); !taken) return taken.error();
        was_stale = remove_stale_socket(address);
        if (!was_stale) return was_stale.error();
    }

    UniqueFd fd{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    if (!fd || ::bind(fd.get(), target->get(), target->size) < 0) {
        return errno == EADDRINUSE ? in_use(address)
                                   : errno_error("cannot make the socket {}", printable(address));
    }
    // Nobody can connect before `listen`, so setting the mode after `bind` leaves no gap.
    struct stat file {};
    if (has_file && (::chmod(address.c_str(), 0600) < 0 || ::lstat(address.c_str(), &file) < 0)) {
        return errno_error("cannot close the socket {} to other users", printable(address));
    }
    Listener listener{{fd.release(), address, file.st_dev, file.st_ino, read_group, permissions}};
    if (has_file && (read_group || permissions != SocketPermissions{}))
        std::ignore = set_file_access(listener.state_);
    listener.replaced_stale_socket_ = *was_stale;
    if (::listen(listener.fd_.get(), SOMAXCONN) < 0)
        return errno_error("cannot listen on {}", printable(address));
    return listener;
}

Listener::Listener(SavedListener state) : fd_(state.fd), state_(std::move(state)) {}

bool has_its_file(const SavedListener& listener) {
    struct stat file {};
    return ::lstat(listener.address.c_str(), &file) == 0 && file.st_dev == listener.device &&
           file.st_ino == listener.inode;
}

Result<> set_file_access(const SavedListener& listener) {
    // Through a descriptor, so that nothing that takes the socket's place meanwhile is changed.
    const UniqueFd file{::open(listener.address.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    struct stat status {};
    if (!file && errno != ENOENT)
        return errno_error("cannot open the socket {}", printable(listener.address));
    if (!file || ::fstat(file.get(), &status) < 0 || status.st_dev != listener.device ||
        status.st_ino != listener.inode)
        return {};
    const SocketPermissions& wanted = listener.permissions;
    const auto give_to = [&](uid_t owner, gid_t group) {
        return ::fchownat(file.get(), "", owner, group, AT_EMPTY_PATH) == 0;
    };
    Result<> owned;
    if (!give_to(wanted.owner.value_or(::geteuid()), wanted.group.value_or(::getegid())) &&
        (wanted.owner || wanted.group))
        owned = errno_error("cannot change the owner of the socket {}", printable(listener.address));
    // A file has one group, and only root can give it to one that it is not in. The server checks each client
    // in any case.
    mode_t mode = wanted.mode;
    if (listener.read_group) {
        const bool needs_own_group = (wanted.mode & S_IWGRP) != 0;
        mode |= !needs_own_group && give_to(static_cast<uid_t>(-1), *listener.read_group) ? 0660 : 0666;
    }
    if (::chmod(fmt::format("/proc/self/fd/{}", file.get()).c_str(), mode) < 0)
        return errno_error("cannot set the mode of the socket {}", printable(listener.address));
    return owned;
}

// The descriptor is still open here, so no other supd can be taking the path over.
Listener::~Listener() {
    if (fd_ && !protocol::is_abstract(state_.address) && has_its_file(state_))
        ::unlink(state_.address.c_str());
}

}  // namespace supd::control
