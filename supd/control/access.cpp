#include "access.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "supd/protocol/socket.hpp"

namespace supd::control {
namespace {

std::vector<gid_t> supplementary_groups_of(int connection) {
    socklen_t size = 0;
    ::getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
    std::vector<gid_t> groups(size / sizeof(gid_t));
    if (::getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) < 0) return {};
    return groups;
}

}  // namespace

Access access_of(int connection, const SavedListener& listener) {
    const Result<ucred> peer = protocol::peer_of(connection);
    if (!peer) return Access::none;
    if (peer->uid == 0 || peer->uid == ::geteuid()) return Access::full;
    const auto is_in = [&](gid_t group) {
        return peer->gid == group || std::ranges::count(supplementary_groups_of(connection), group) > 0;
    };
    const SocketPermissions& permissions = listener.permissions;
    const mode_t needed = peer->uid == permissions.owner                   ? S_IWUSR
                          : is_in(permissions.group.value_or(::getegid())) ? S_IWGRP
                                                                           : S_IWOTH;
    if ((permissions.mode & needed) != 0) return Access::operate;
    return listener.read_group && is_in(*listener.read_group) ? Access::read : Access::none;
}

}  // namespace supd::control
