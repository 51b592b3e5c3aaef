#include "access.hpp"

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

Access access_of(int connection, std::optional<gid_t> read_group) {
    const Result<ucred> peer = protocol::peer_of(connection);
    if (!peer) return Access::none;
    if (peer->uid == 0 || peer->uid == ::geteuid()) return Access::full;
    if (!read_group) return Access::none;
    const bool is_member =
        peer->gid == *read_group || std::ranges::count(supplementary_groups_of(connection), *read_group) > 0;
    return is_member ? Access::read : Access::none;
}

}  // namespace supd::control
