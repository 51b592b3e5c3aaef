#include "supd/protocol/socket_paths.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>
#include <set>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/hash.hpp"
#include "supd/base/text.hpp"

namespace supd::protocol {
namespace {

constexpr std::string_view socket_prefix = "tree-";
constexpr std::string_view socket_suffix = ".sock";
constexpr std::string_view child_prefix = "@supd-child-";

// The containers of a pod share abstract socket names, but each has its own PID namespace.
uint64_t pid_namespace() {
    struct stat status {};
    return ::stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

std::string socket_in(const std::string& directory, const std::string& real_tree_file) {
    return fmt::format("{}/{}", directory, default_socket_name(real_tree_file));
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

// Under cron or `su` there is no XDG_RUNTIME_DIR, though the supd may have had one.
std::vector<std::string> own_directories() {
    std::vector<std::string> directories = default_locations().directories;
    if (directories.size() == 1) directories.push_back(fmt::format("/run/user/{}/supd", ::geteuid()));
    std::erase_if(directories, [](const std::string& directory) { return !check_private(directory); });
    return directories;
}

// The paths and abstract names in this network namespace.
std::set<std::string> bound_addresses() {
    const Result<std::string> table = read_file("/proc/net/unix", 64 * bounds::mib);
    std::set<std::string> addresses;
    for (const std::string_view line : split(table ? *table : std::string_view{}, '\n')) {
        if (const size_t start = line.find_first_of("/@"); start != std::string_view::npos)
            addresses.emplace(line.substr(start));
    }
    return addresses;
}

std::string listing_prefix(const std::string& socket) {
    return fmt::format("@supd-listed-{:016x}-", stable_hash(socket));
}

bool is_listed(const std::string& socket, const std::set<std::string>& bound) {
    const std::string prefix = listing_prefix(socket);
    const auto next = bound.lower_bound(prefix);
    return next != bound.end() && next->starts_with(prefix);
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

SocketLocations locations_that_others_can_reach() {
    SocketLocations locations = default_locations();
    if (::geteuid() != 0) locations.directories = {locations.directories.back()};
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
    return fmt::format("{}{}-{}-{:016x}", child_prefix, pid_namespace(), supd, stable_hash(name));
}

bool is_child_socket(std::string_view socket) { return socket.starts_with(child_prefix); }

std::vector<std::string> sockets_of(const std::string& tree_file) {
    const std::string real = real_path(tree_file);
    std::vector<std::string> sockets;
    for (const std::string& directory : own_directories()) sockets.push_back(socket_in(directory, real));
    return sockets;
}

std::vector<std::string> own_sockets() {
    std::vector<std::string> sockets;
    for (const std::string& directory : own_directories()) {
        const std::unique_ptr<DIR, CloseDirectory> listing{::opendir(directory.c_str())};
        while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
            if (is_default_socket(entry->d_name))
                sockets.push_back(fmt::format("{}/{}", directory, entry->d_name));
        }
    }
    std::ranges::sort(sockets);
    sockets.push_back(default_locations().fallback);
    return sockets;
}

// Other users' runtime directories cannot be listed, and can be anywhere.
std::vector<std::string> all_sockets() {
    std::set<std::string> sockets{default_locations().fallback};
    const std::set<std::string> bound = bound_addresses();
    for (const std::string& address : bound) {
        if (address.starts_with('/') && (is_default_socket(address) || is_listed(address, bound)))
            sockets.insert(address);
    }
    return {sockets.begin(), sockets.end()};
}

// The containers of a pod share these names, and may have the same path and pid.
std::string listing_name(const std::string& socket) {
    return fmt::format("{}{}-{}", listing_prefix(socket), pid_namespace(), ::getpid());
}

std::vector<std::string> listed_sockets() {
    std::vector<std::string> sockets;
    const std::set<std::string> bound = bound_addresses();
    for (const std::string& address : bound) {
        if (address.starts_with('/') && is_listed(address, bound)) sockets.push_back(address);
    }
    return sockets;
}

std::string default_socket_name(const std::string& real_tree_file) {
    return fmt::format("{}{:016x}{}", socket_prefix, stable_hash(real_tree_file), socket_suffix);
}

std::string_view socket_name(std::string_view socket) { return socket.substr(socket.rfind('/') + 1); }

bool is_default_socket(std::string_view socket) {
    const std::string_view name = socket_name(socket);
    return name.starts_with(socket_prefix) && name.ends_with(socket_suffix) &&
           name.size() == default_socket_name("").size();
}

std::string real_path(const std::string& path) {
    char buffer[PATH_MAX];
    if (::realpath(path.c_str(), buffer) != nullptr) return buffer;
    if (path.starts_with('/') || ::getcwd(buffer, sizeof buffer) == nullptr) return path;
    return fmt::format("{}/{}", buffer, path);
}

}  // namespace supd::protocol
