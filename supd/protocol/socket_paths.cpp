#include "supd/protocol/socket_paths.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>

#include "supd/base/text.hpp"
#include "supd/protocol/socket.hpp"

namespace supd::protocol {
namespace {

constexpr std::string_view socket_prefix = "tree-";
constexpr std::string_view socket_suffix = ".sock";

// FNV-1a. Programs of different releases must agree on it, which std::hash does not promise.
uint64_t stable_hash(std::string_view text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    return hash;
}

// The containers of a pod share their abstract names, but not this number.
uint64_t pid_namespace() {
    struct stat status {};
    return ::stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

std::string socket_in(const std::string& folder, const std::string& real_tree_file) {
    return fmt::format("{}/{}{:016x}{}", folder, socket_prefix, stable_hash(real_tree_file), socket_suffix);
}

Result<> check_private(const std::string& folder) {
    struct stat status {};
    if (::lstat(folder.c_str(), &status) < 0) return errno_error("cannot use {}", printable(folder));
    if (S_ISDIR(status.st_mode) && status.st_uid == ::geteuid() &&
        (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
        return {};
    }
    return failure("cannot use {}: it must be a folder of this user's that nobody else can write to",
                   printable(folder));
}

Result<> prepare(const std::string& folder) {
    // Root's workers may run as other users, who must be able to reach their state folders.
    const mode_t mode = ::geteuid() == 0 ? 0711 : 0700;
    if (::mkdir(folder.c_str(), mode) == 0) {
        ::chmod(folder.c_str(), mode);  // whatever the umask
    } else if (errno != EEXIST) {
        return errno_error("cannot make {}", printable(folder));
    }
    if (auto checked = check_private(folder); !checked) return checked;
    if (::access(folder.c_str(), W_OK) < 0) return errno_error("cannot write to {}", printable(folder));
    return {};
}

struct CloseFolder {
    void operator()(DIR* folder) const { ::closedir(folder); }
};

}  // namespace

SocketLocations default_locations() {
    SocketLocations locations{.fallback = fmt::format("@supd-{}", pid_namespace())};
    const uid_t user = ::geteuid();
    if (user == 0) {
        locations.folders.emplace_back("/run/supd");
    } else if (const char* runtime = std::getenv("XDG_RUNTIME_DIR"); runtime != nullptr && *runtime == '/') {
        locations.folders.push_back(fmt::format("{}/supd", runtime));
    }
    locations.folders.push_back(fmt::format("/tmp/supd-{}", user));
    return locations;
}

Result<std::string> runtime_folder(const SocketLocations& locations) {
    std::vector<std::string> causes;
    for (const std::string& folder : locations.folders) {
        const auto prepared = prepare(folder);
        if (prepared) return folder;
        causes.push_back(prepared.error().message);
    }
    return failure("there is no runtime folder: {}", join(causes, "; "));
}

std::string default_socket(const std::string& tree_file, const SocketLocations& locations) {
    const auto folder = runtime_folder(locations);
    return folder ? socket_in(*folder, real_path(tree_file)) : locations.fallback;
}

std::string child_socket(std::string_view name) {
    return fmt::format("@supd-child-{}-{}-{:016x}", pid_namespace(), ::getpid(), stable_hash(name));
}

std::vector<std::string> sockets_of(const std::string& tree_file, const SocketLocations& locations) {
    const std::string real = real_path(tree_file);
    std::vector<std::string> sockets;
    for (const std::string& folder : locations.folders) {
        if (check_private(folder)) sockets.push_back(socket_in(folder, real));
    }
    return sockets;
}

std::vector<std::string> running_sockets(const SocketLocations& locations) {
    std::vector<std::string> sockets;
    for (const std::string& folder : locations.folders) {
        if (!check_private(folder)) continue;
        const std::unique_ptr<DIR, CloseFolder> listing{::opendir(folder.c_str())};
        while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
            const std::string_view name = entry->d_name;
            if (name.starts_with(socket_prefix) && name.ends_with(socket_suffix)) {
                sockets.push_back(fmt::format("{}/{}", folder, name));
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
