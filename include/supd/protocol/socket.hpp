#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>
#include <string_view>

#include "supd/base/result.hpp"
#include "supd/base/time.hpp"
#include "supd/base/unique_fd.hpp"

// An address is the path of a Unix socket, or "@" and a name in the abstract namespace.
namespace supd::protocol {

inline bool is_abstract(std::string_view address) { return address.starts_with('@'); }

struct SocketAddress {
    sockaddr_un storage{};
    socklen_t size = 0;

    const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

// Refuses an address that the kernel would cut short.
Result<SocketAddress> socket_address(std::string_view address);

// A non-blocking connection. `patience` is how long to wait for room in the server's queue.
Result<UniqueFd> connect_to(std::string_view address, Duration patience = 0s);

bool is_listening(std::string_view address);

Result<ucred> peer_of(int connection);

// Anyone can bind an abstract name or make a directory in /tmp, so a client looks at who is there before it
// speaks. It accepts its own user and root, and root accepts all.
Result<> check_server(int connection, std::string_view address);

}  // namespace supd::protocol
