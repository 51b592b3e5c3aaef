#include "supd/protocol/socket_paths.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>

#include "supd/base/hash.hpp"
#include "supd/base/text.hpp"
#include "supd/protocol/socket.hpp"

namespace supd::protocol {
namespace {

constexpr std::string_view socket_prefix = "tree-";
constexpr std::string_view socket_suffix = ".sock";

// The containers of a pod share abstract socket names, but each has its own PID namespace.
uint64_t pid_namespace() {
    struct stat status {};
    return ::stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

std::string socket_in(const std::string& directory, const std::string& real_tree_file) {
    return fmt::format("{}/{}{:016x}{}", directory, socket_prefix, stable_hash(real_tree_file),
                       socket_suffix);
}

Result<> check_private(const std::string& directory) {
    struct stat status {};
    if (::lstat(directory.c_str(), &status) < 0) return errno_error("cannot use {}", printable(directory));
    if (S_ISDIR(status.st_mode) && status.st_uid == ::geteuid() &&
        (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
        return {};
    }
    return failure("cannot use {}: it must be a directory of this user's that nobody else can write to",
                   printable(directory));
}

Result<> prepare(const std::string& directory) {
    // Root's workers may run as other users, who must be able to reach their state directories.
    const mode_t mode = ::geteuid() == 0 ? 0711 : 0700;
    if (::mkdir(directory.c_str(), mode) == 0) {
        ::chmod(directory.c_str(), mode);  // whatever the umask
    } else if (errno != EEXIST) {
        return errno_error("cannot make {}", printable(directory));
    }
    if (auto checked = check_private(directory); !checked) return checked;
    if (::access(directory.c_str(), W_OK) < 0) return errno_error("cannot write to {}", printable(directory));
    return {};
}

struct CloseDirectory {
    void operator()(DIR* directory) const { ::closedir(directory); }
};

}  // namespace

SocketLocations default_locations() {
    SocketLocations locations{.fallback = fmt::format("@supd-{}", pid_namespace())};
    const uid_t user = ::geteuid();
    if (user == 0) {
        locations.directories.emplace_back("/run/supd");
    } else if (const char* runtime = std::getenv("XDG_RUNTIME_DIR"); runtime != nullptr && *runtime == '/') {
        locations.directories.push_back(fmt::format("{}/supd", runtime));
    }
    locations.directories.push_back(fmt::format("/tmp/supd-{}", user));
    return locations;
}

Result<std::string> runtime_directory(const SocketLocations& locations) {
    std::vector<std::string> causes;
    for (const std::string& directory : locations.directories) {
        const auto prepared = prepare(directory);
        if (prepared) return directory;
        causes.push_back(prepared.error().message);
    }
    return failure("there is no runtime directory: {}", join(causes, "; "));
}

std::string default_socket(const std::string& tree_file, const SocketLocations& locations) {
    const auto directory = runtime_directory(locations);
    return directory ? socket_in(*directory, real_path(tree_file)) : locations.fallback;
}

std::string child_socket(pid_t supd, std::string_view name) {
    return fmt::format("@supd-child-{}-{}-{:016x}", pid_namespace(), supd, stable_hash(name));
}

std::vector<std::string> sockets_of(const std::string& tree_file, const SocketLocations& locations) {
    const std::string real = real_path(tree_file);
    std::vector<std::string> sockets;
    for (const std::string& directory : locations.directories) {
        if (check_private(directory)) sockets.push_back(socket_in(directory, real));
    }
    return sockets;
}

std::vector<std::string> running_sockets(const SocketLocations& locations) {
    std::vector<std::string> sockets;
    for (const std::string& directory : locations.directories) {
        if (!check_private(directory)) continue;
        const std::unique_ptr<DIR, CloseDirectory> listing{::opendir(directory.c_str())};
        while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
            const std::string_view name = entry->d_name;
            if (name.starts_with(socket_prefix) && name.ends_with(socket_suffix)) {
                sockets.push_back(fmt::format("{}/{}", directory, name));
            }
        }
    }
    std::ranges::sort(sockets);
    sockets.push_back(locations.fallback);
    std::erase_if(sockets, [](const std::string& socket) { return !is_listening(socket); });
    return sockets;
}

std::string real_path(const std::string& path) {
    char buffer[PATH_MAX];
    if (::realpath(path.c_str(), buffer) != nullptr) return buffer;
    if (path.starts_with('/') || ::getcwd(buffer, sizeof buffer) == nullptr) return path;
    return fmt::format("{}/{}", buffer, path);
}

}  // namespace supd::protocol
