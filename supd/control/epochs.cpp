// The part of the server that knows how long ago a client may have connected.

#include <poll.h>

#include "connection.hpp"
#include "supd/control/server.hpp"

namespace supd::control {
namespace {

bool is_signalled(int fd, short event) {
    pollfd watched{fd, event, 0};
    return ::poll(&watched, 1, 0) > 0 && (watched.revents & event) != 0;
}

}  // namespace

void Server::begin_epoch(uint32_t epoch) {
    if (std::exchange(epoch_, epoch) != epoch) update_epoch_of_new_clients();
}

void Server::update_epoch_of_new_clients() {
    if (epoch_of_new_clients_ != epoch_ && !is_signalled(listener_.state().fd, POLLIN))
        epoch_of_new_clients_ = epoch_;
}

bool Server::is_left_over_from_before(ClientId id, uint32_t epoch) const {
    const Connection* client = connection_of(id);
    return client != nullptr && client->epoch < epoch && is_signalled(client->fd(), POLLHUP);
}

}  // namespace supd::control
