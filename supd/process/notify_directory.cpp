#include "supd/process/notify_directory.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdlib>

#include "directories.hpp"

namespace supd::process {
namespace {

constexpr std::string_view notify_prefix = "supd-notify";

// The last two are cleared when their user logs out, which supd may outlive.
std::vector<std::string> parent_directories() {
    std::vector<std::string> parents{"/run", "/tmp", "/dev/shm"};
    const char* runtime = std::getenv("XDG_RUNTIME_DIR");
    if (runtime != nullptr && *runtime == '/') parents.emplace_back(runtime);
    return parents;
}

void remove_directory(const std::string& directory) {
    std::atomic<uint64_t> removed;
    if (is_own_directory(directory)) std::ignore = remove_tree(directory, removed);
}

UniqueFd bind_below(const std::string& parent, const DaemonId& daemon_id, const std::string& name) {
    const std::string directory = daemon_directory(parent, notify_prefix, daemon_id);
    const std::string path = fmt::format("{}/{}", directory, name);
    sockaddr_un address{AF_UNIX};
    if (path.size() >= sizeof address.sun_path) return {};
    if (make_directory(directory, search_only_mode)) {
        for (const std::string& stale : stale_directories(parent, notify_prefix, daemon_id)) {
            if (stale != directory) remove_directory(stale);
        }
    }
    if (!is_own_directory(directory)) return {};
    path.copy(address.sun_path, path.size());
    ::unlink(path.c_str());  // an earlier supd may have had our pid
    UniqueFd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    if (!socket || ::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) < 0) return {};
    // A worker may change its user by itself, so anyone can send, and the receiver checks who did.
    if (::chmod(path.c_str(), 0666) == 0) return socket;
    ::unlink(path.c_str());
    return {};
}

}  // namespace

Result<UniqueFd> bind_notify_socket(const DaemonId& daemon_id, uint32_t serial,
                                    const std::optional<Identity>& owner) {
    // A postponed spawn keeps its serial, and the file of its last try may still be about to be unlinked.
    static std::atomic<uint32_t> count;
    const std::string name = fmt::format("{}-{}", serial, ++count);
    const auto is_reachable = [&](const std::string& directory) {
        return !owner || can_search(*owner, directory);
    };
    for (const std::string& parent : parent_directories()) {
        if (!std::ranges::all_of(path_prefixes(parent), is_reachable)) continue;
        if (UniqueFd socket = bind_below(parent, daemon_id, name)) return socket;
    }
    return failure("no directory can hold a notify socket");
}

void remove_notify_directories(const DaemonId& daemon_id) {
    for (const std::string& parent : parent_directories())
        remove_directory(daemon_directory(parent, notify_prefix, daemon_id));
}

}  // namespace supd::process
