#pragma once

#include <sys/types.h>
#include <array>

#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"

// Where a supd listens when it is not told, and so where a client looks.
namespace supd::protocol {

// What `supd --dev` and supctl look for in a project's directory, in this order.
inline constexpr std::array<std::string_view, 3> project_files{"supd.toml", "Procfile.dev", "Procfile"};

struct SocketLocations {
    std::vector<std::string> directories;  // the runtime directory is the first of these that can be used
    std::string fallback;                  // the abstract socket of this PID namespace
};

// /run/supd for root and $XDG_RUNTIME_DIR/supd for others, then /tmp/supd-UID.
SocketLocations default_locations();

// Made if need be. It is this user's own, and nobody else can write to it.
Result<std::string> runtime_directory(const SocketLocations& locations = default_locations());

// For the daemon: the tree file's own socket in the runtime directory, or the fallback if there is no such
// directory.
std::string default_socket(const std::string& tree_file,
                           const SocketLocations& locations = default_locations());

// Without $XDG_RUNTIME_DIR, which only its owner may enter.
SocketLocations locations_that_others_can_reach();

// For a supervisor process that this process runs. It is the same after an upgrade, and is never discovered.
std::string child_socket(pid_t supd, std::string_view name);
bool is_child_socket(std::string_view socket);

// For a client: where in the runtime directories a supd of this tree file would be.
std::vector<std::string> sockets_of(const std::string& tree_file);

// The default sockets in this user's runtime directories, and the fallback. Some may be stale.
std::vector<std::string> own_sockets();

// The default sockets of all users, as far as the kernel lists them, and the fallback.
std::vector<std::string> all_sockets();

// An abstract name that a supd holds so that clients find its socket, although that is no default one.
std::string listing_name(const std::string& socket);

// The sockets of all users that have such a name. Anyone can hold one, so these are as little to be trusted
// as those of `all_sockets`, which includes them.
std::vector<std::string> listed_sockets();

std::string default_socket_name(const std::string& real_tree_file);
std::string_view socket_name(std::string_view socket);  // without its directory
bool is_default_socket(std::string_view socket);

// Absolute, and free of symbolic links if the file exists.
std::string real_path(const std::string& path);

}  // namespace supd::protocol
