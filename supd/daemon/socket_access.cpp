#include "socket_access.hpp"

#include <sys/stat.h>

#include "supd/base/text.hpp"
#include "supd/process/identity.hpp"
#include "supd/protocol/socket.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::daemon {
namespace {

constexpr Duration longest_wait_for_group = 2s;
constexpr Duration time_between_group_tries = 100ms;

struct Access {
    std::optional<gid_t> group;
    control::SocketPermissions permissions;
    std::vector<std::string> warnings;
};

// supd opens up its own runtime directory, and only looks at the others.
Result<> open_way_to(const std::string& socket, gid_t group) {
    bool is_own = protocol::is_default_socket(socket);
    for (std::string path = protocol::real_path(socket); path.rfind('/') > 0; is_own = false) {
        path.resize(path.rfind('/'));
        struct stat directory {};
        if (::lstat(path.c_str(), &directory) < 0) return {};
        if ((directory.st_mode & (directory.st_gid == group ? S_IXGRP : S_IXOTH)) != 0) continue;
        if (is_own && ::chmod(path.c_str(), (directory.st_mode & ALLPERMS) | S_IXGRP | S_IXOTH) == 0)
            continue;
        return failure("its members may not enter {}, where the socket is; {}", printable(path),
                       protocol::is_default_socket(socket)
                           ? "restart supd, which then puts the socket elsewhere"
                           : "let them, or give supd another --socket");
    }
    return {};
}

// A new file takes the group of a directory that has the setgid bit.
std::optional<gid_t> group_from_directory(const std::string& socket) {
    struct stat directory {};
    if (::stat(socket.substr(0, socket.rfind('/') + 1).c_str(), &directory) < 0 ||
        (directory.st_mode & S_ISGID) == 0)
        return std::nullopt;
    return directory.st_gid;
}

Result<control::SocketPermissions> find_permissions(const spec::Daemon& keys, const std::string& socket) {
    control::SocketPermissions permissions{keys.socket_mode};
    if ((keys.socket_mode & S_IWGRP) != 0) permissions.group = group_from_directory(socket);
    if (keys.socket_owner.empty()) return permissions;
    const Result<process::Account> account = process::find_account(keys.socket_owner);
    if (!account) return account.error();
    permissions.owner = account->identity.uid;
    if (keys.socket_owner.find(':') != std::string::npos) permissions.group = account->identity.gid;
    return permissions;
}

// It blocks. A name that cannot be found lets nobody in.
Result<Access> grant_access(control::SavedListener listener, const spec::Daemon& keys) {
    Access access;
    const auto warn = [&](std::string_view key, const Error& error) {
        access.warnings.push_back(fmt::format("warning: {} does not work: {}", key, error.message));
    };
    if (!keys.read_group.empty()) {
        const Result<gid_t> group = process::find_group(keys.read_group);
        if (!group && group.error().is_shortage()) return group.error();
        if (group) access.group = *group;
        if (!group) warn("read_group", group.error());
    }
    const Result<control::SocketPermissions> permissions = find_permissions(keys, listener.address);
    if (!permissions && permissions.error().is_shortage()) return permissions.error();
    if (permissions) access.permissions = *permissions;
    if (!permissions) warn("socket_owner", permissions.error());
    if (protocol::is_abstract(listener.address)) return access;

    listener.read_group = access.group;
    listener.permissions = access.permissions;
    Result<> set = control::set_file_access(listener);
    if (!set && set.error().is_shortage()) return set.error();
    // Elsewhere, a directory that keeps users from the socket may be meant to.
    if (set && (access.group || (keys.admits_others() && protocol::is_default_socket(listener.address))))
        set = open_way_to(listener.address,
                          access.group.value_or(access.permissions.group.value_or(::getegid())));
    if (!set && keys.admits_others())
        warn(!keys.socket_owner.empty() ? "socket_owner"
             : access.group             ? "read_group"
                                        : "socket_mode",
             set.error());
    return access;
}

}  // namespace

SocketAccess::SocketAccess(Dependencies uses)
    : uses_(uses),
      waiters_deadline_(uses_.loop, [this] { release_waiters(); }),
      next_update_(uses_.loop, [this] { update(); }),
      next_pass_(uses_.loop, [this] { pass_on_to_all(); }) {}

void SocketAccess::update() {
    if (is_inherited()) return;
    // One call at a time, or an earlier one could have the last word on the file.
    wants_update_ = is_updating_;
    const bool is_private =
        !current() && uses_.server.listener().state().permissions == control::SocketPermissions{};
    const bool stays_private =
        !uses_.keys.admits_others() && uses_.keys.socket_mode == control::SocketPermissions{}.mode;
    if (is_updating_ || (is_private && stays_private)) return;
    is_updating_ = true;
    waiters_deadline_.start(longest_wait_for_group);
    const auto done = [this](const Result<Access>& access) {
        is_updating_ = false;
        access ? admit(access->group, access->permissions) : next_update_.start(time_between_group_tries);
        if (access && !access->warnings.empty()) uses_.logs.log(join(access->warnings, "\n"));
        if (wants_update_) update();
        if (!is_updating_) release_waiters();
    };
    call_ = loop::BlockingCall::start(
        uses_.loop,
        [listener = uses_.server.listener().state(), keys = uses_.keys] {
            return grant_access(listener, keys);
        },
        done);
}

void SocketAccess::after_update(loop::Callback callback) {
    waiters_deadline_.is_running() ? waiters_.push_back(std::move(callback)) : callback();
}

void SocketAccess::release_waiters() {
    waiters_deadline_.stop();
    for (const loop::Callback& waiter : std::exchange(waiters_, {})) waiter();
}

void SocketAccess::wait_for_update() {
    if (is_updating_) call_.wait_until(loop::now() + longest_wait_for_group);
}

Result<> SocketAccess::inherit(const request::InheritGroup& request) {
    if (!is_inherited()) return failure("this is no supervisor process; set read_group in its tree file");
    const std::optional<gid_t> group = parse_number<gid_t>(request.gid);
    if (!group && !request.gid.empty()) return failure(R"("gid" must be a number in a string, or empty)");
    admit(group, {});
    return {};
}

void SocketAccess::admit(std::optional<gid_t> group, const control::SocketPermissions& permissions) {
    if (group == current() && permissions == uses_.server.listener().state().permissions) return;
    uses_.server.set_access(group, permissions);
    pass_on_to_all();
    uses_.journal.record(record::ListenerChanged{uses_.server.listener().state()});
}

void SocketAccess::pass_on_to_all() {
    for (const engine::Node& node : uses_.state.nodes) {
        if (!node.spec || !node.spec->is_supervisor_process() || node.pid == 0) continue;
        if (!pass_on(protocol::child_socket(uses_.settings.keeper_pid, node.name)))
            next_pass_.start(time_between_group_tries);
    }
}

// It needs no reply: a supd serves its clients in the order in which they have connected.
bool SocketAccess::pass_on(const std::string& socket_of_supervisor_process) const {
    const Result<UniqueFd> connection = protocol::connect_to(socket_of_supervisor_process);
    if (!connection) return !connection.error().is_shortage();
    const std::optional<gid_t> group = current();
    const std::string line = protocol::encode({request::InheritGroup{group ? std::to_string(*group) : ""}});
    ::send(connection->get(), line.data(), line.size(), MSG_NOSIGNAL);
    return true;
}

}  // namespace supd::daemon
