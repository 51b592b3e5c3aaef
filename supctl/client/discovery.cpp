#include "supctl/client/discovery.hpp"

#include <cstdlib>

#include "supctl/client/daemon.hpp"
#include "supctl/client/json.hpp"
#include "supd/base/text.hpp"
#include "supd/protocol/socket.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supctl {
namespace {

constexpr const char* local_tree_file = "supd.toml";

Json identify(const std::string& socket) {
    const auto answer = Daemon{socket, from_now(1s)}.ask({request::Ping{}});
    return Json{answer ? *answer : ""};
}

std::string list_daemons(const std::vector<std::string>& sockets) {
    std::string list;
    for (const std::string& socket : sockets) {
        list += fmt::format("\n  supctl --socket {}", shell_quote(socket));
        const Json identity = identify(socket);
        if (const std::string pid = identity["pid"].text(); !pid.empty()) {
            list += fmt::format("   # pid {} {}", pid, printable(identity["file"].text()));
        }
    }
    return list;
}

Result<std::string> socket_of_local_tree() {
    const protocol::SocketLocations locations = protocol::default_locations();
    for (const std::string& socket : protocol::sockets_of(local_tree_file, locations)) {
        if (protocol::is_listening(socket)) return socket;
    }
    const std::string file = protocol::real_path(local_tree_file);
    if (protocol::real_path(identify(locations.fallback)["file"].text()) == file) return locations.fallback;
    const std::vector<std::string> others = protocol::running_sockets(locations);
    const std::string cure = others.empty() ? "start it with supd, or give the --socket that it was given"
                                            : "these others run:" + list_daemons(others);
    return with_exit_status(ExitStatus::no_daemon,
                            failure("no supd is running {}; {}", printable(file), cure));
}

}  // namespace

Result<std::string> find_socket() {
    if (const char* socket = std::getenv("SUPD_SOCKET"); socket != nullptr && *socket != '\0') {
        return std::string{socket};
    }
    if (::access(local_tree_file, F_OK) == 0) return socket_of_local_tree();
    const std::vector<std::string> running = protocol::running_sockets();
    if (running.size() == 1) return running.front();
    if (running.empty()) {
        return with_exit_status(
            ExitStatus::no_daemon,
            failure("no supd is running for this user; start one with supd FILE, or give the "
                    "--socket that it was given"));
    }
    return with_exit_status(ExitStatus::no_daemon,
                            failure("several supds are running; choose one:{}", list_daemons(running)));
}

}  // namespace supctl
