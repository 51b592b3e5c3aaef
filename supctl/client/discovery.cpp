#include "supctl/client/discovery.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "supctl/client/daemon.hpp"
#include "supctl/client/json.hpp"
#include "supd/base/text.hpp"
#include "supd/protocol/socket.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supctl {
namespace {

struct RunningSupd {
    std::string socket;
    bool is_own = false;
    bool is_allowed = false;
    bool is_init = false;
};

using Supds = std::vector<RunningSupd>;

// Anyone can leave a socket that is open to all in /tmp, so it must be this user's group that opens it.
bool is_of_own_group(const std::string& socket) {
    struct stat file {};
    if (::lstat(socket.c_str(), &file) < 0 || (file.st_mode & S_IWGRP) == 0) return false;
    std::vector<gid_t> groups(static_cast<size_t>(::getgroups(0, nullptr)));
    if (::getgroups(static_cast<int>(groups.size()), groups.data()) < 0) return false;
    return file.st_gid == ::getegid() || std::ranges::count(groups, file.st_gid) > 0;
}

std::optional<RunningSupd> supd_on(const std::string& socket) {
    const Result<UniqueFd> connection = protocol::connect_to(socket);
    if (!connection) {
        if (connection.error().code == EACCES) return RunningSupd{socket};
        if (connection.error().code == EAGAIN) return RunningSupd{socket, true, true};  // its queue is full
        return std::nullopt;
    }
    const Result<ucred> peer = protocol::peer_of(connection->get());
    if (!peer) return std::nullopt;
    const bool is_own = peer->uid == ::geteuid();
    const bool may_read = !protocol::is_abstract(socket) && (peer->uid == 0 || is_of_own_group(socket));
    return RunningSupd{socket, is_own, is_own || ::geteuid() == 0 || may_read, peer->pid == 1};
}

// On an abstract socket, only the supd itself can say whom it lets in.
Result<std::string> socket_of(const RunningSupd& supd) {
    if (supd.is_allowed || protocol::is_abstract(supd.socket)) return supd.socket;
    return not_allowed(supd.socket);
}

Supds own_supds(const std::vector<std::string>& sockets = protocol::own_sockets()) {
    Supds found;
    for (const std::string& socket : sockets) {
        if (const auto supd = supd_on(socket); supd && supd->is_own) found.push_back(*supd);
    }
    return found;
}

Supds other_users_supds() {
    Supds found;
    for (const std::string& socket : protocol::all_sockets()) {
        if (const auto supd = supd_on(socket); supd && !supd->is_own) found.push_back(*supd);
    }
    return found;
}

Json identify(const RunningSupd& supd) {
    if (!supd.is_allowed) return Json{""};
    const auto answer = Daemon{supd.socket, from_now(1s)}.ask({request::Ping{}});
    return Json{answer ? *answer : ""};
}

std::string list_daemons(const Supds& supds) {
    std::string list;
    for (const RunningSupd& supd : supds) {
        list += fmt::format("\n  supctl --socket {}", shell_quote(printable(supd.socket)));
        const Json identity = identify(supd);
        if (const std::string pid = identity["pid"].text(); !pid.empty()) {
            list += fmt::format("   # pid {} {}", printable(pid), printable(identity["file"].text()));
        }
    }
    return list;
}

bool is_tree_file(std::string_view path) { return path.ends_with(".toml"); }

// The nearest first, up to the first directory that has a supd.toml. Anyone can leave a file in a directory
// such as /tmp, so one above counts only if it is this user's or root's.
std::vector<std::string> nearby_files() {
    std::vector<std::string> files;
    const std::string here = protocol::real_path(".");
    for (std::string directory = here;; directory.resize(directory.rfind('/'))) {
        bool has_tree_file = false;
        for (const std::string_view name : protocol::project_files) {
            const std::string file = fmt::format("{}/{}", directory, name);
            struct stat status {};
            if (directory == here ? ::access(file.c_str(), F_OK) < 0
                                  : ::lstat(file.c_str(), &status) < 0 ||
                                        (status.st_uid != 0 && status.st_uid != ::geteuid()))
                continue;
            files.push_back(file);
            has_tree_file |= is_tree_file(file);
        }
        if (has_tree_file || !directory.starts_with('/')) return files;
    }
}

// A socket is named after the file that was there when its supd started. A link may have moved since.
const RunningSupd* supd_of_file(const Supds& supds, const std::string& file) {
    auto found = std::ranges::find_if(supds, [&](const RunningSupd& supd) {
        return protocol::socket_name(supd.socket) == protocol::default_socket_name(file);
    });
    if (found == supds.end()) {
        found = std::ranges::find_if(supds, [&](const RunningSupd& supd) {
            const std::string running = identify(supd)["file"].text();
            return !running.empty() && protocol::real_path(running) == file;
        });
    }
    return found != supds.end() ? &*found : nullptr;
}

const RunningSupd* init_among(const Supds& supds) {
    const auto found = std::ranges::find_if(supds, &RunningSupd::is_init);
    return found != supds.end() ? &*found : nullptr;
}

Result<std::string> socket_of_tree(const std::string& file) {
    Supds supds = own_supds();
    std::ranges::move(own_supds(protocol::listed_sockets()), std::back_inserter(supds));
    if (const RunningSupd* supd = supd_of_file(supds, file)) return socket_of(*supd);
    const Supds others = other_users_supds();
    if (const RunningSupd* supd = supd_of_file(others, file)) return socket_of(*supd);
    supds.insert(supds.end(), others.begin(), others.end());
    if (const RunningSupd* supd = init_among(supds)) return socket_of(*supd);

    std::erase_if(supds, [](const RunningSupd& supd) { return !supd.is_allowed; });
    std::string cure = "start it with supd, or give the --socket that it was given";
    if (!supds.empty()) cure += ". These others run:" + list_daemons(supds);
    return with_exit_status(ExitStatus::no_daemon,
                            failure("no supd is running {}; {}", printable(file), cure));
}

Result<std::string> socket_of_only_supd() {
    Supds supds = own_supds();
    if (supds.empty()) supds = own_supds(protocol::listed_sockets());
    if (supds.empty()) supds = other_users_supds();
    if (supds.empty()) {
        return with_exit_status(
            ExitStatus::no_daemon,
            failure("no supd is running; start one with supd FILE, or give the --socket that it was given"));
    }
    if (std::ranges::none_of(supds, &RunningSupd::is_allowed)) return socket_of(supds.front());
    std::erase_if(supds, [](const RunningSupd& supd) { return !supd.is_allowed; });
    if (supds.size() == 1) return supds.front().socket;
    if (const RunningSupd* supd = init_among(supds)) return socket_of(*supd);
    return with_exit_status(ExitStatus::no_daemon,
                            failure("several supds are running; choose one:{}", list_daemons(supds)));
}

// A project may have a Procfile that is not for supd, so that alone rules out no other supd. One that runs a
// Procfile elsewhere, though, belongs to another project or another checkout.
bool runs_procfile_elsewhere(const RunningSupd& supd, std::string_view own_procfile) {
    const std::string file = identify(supd)["file"].text();
    const size_t name = file.rfind('/') + 1;
    return file.substr(name).starts_with("Procfile") &&
           protocol::real_path(file.substr(0, name)) != own_procfile.substr(0, own_procfile.rfind('/'));
}

}  // namespace

std::optional<std::string> find_socket_of(const std::string& file) {
    Supds supds = own_supds(protocol::all_sockets());
    std::ranges::move(other_users_supds(), std::back_inserter(supds));
    const RunningSupd* supd = supd_of_file(supds, file);
    return supd != nullptr && supd->is_allowed ? std::optional{supd->socket} : std::nullopt;
}

Result<std::string> find_socket() {
    if (const char* socket = std::getenv("SUPD_SOCKET"); socket != nullptr && *socket != '\0') {
        return std::string{socket};
    }
    const std::vector<std::string> files = nearby_files();
    for (const std::string& file : files) {
        for (const std::string& socket : protocol::sockets_of(protocol::real_path(file))) {
            if (protocol::is_listening(socket)) return socket;
        }
    }
    if (const auto tree_file = std::ranges::find_if(files, is_tree_file); tree_file != files.end())
        return socket_of_tree(protocol::real_path(*tree_file));
    const auto is_of_another = [&](const RunningSupd& supd) {
        return runs_procfile_elsewhere(supd, files.front());
    };
    if (!files.empty() && std::ranges::any_of(own_supds(), is_of_another))
        return socket_of_tree(protocol::real_path(files.front()));
    return socket_of_only_supd();
}

}  // namespace supctl
