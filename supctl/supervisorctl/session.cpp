#include "session.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "supctl/client/usage.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "supd/config/shown_values.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supctl::supervisorctl {
namespace {

Error shutting_down() { return {"supd is shutting down", ESHUTDOWN}; }

bool has_other_mounts(pid_t pid) {
    struct stat own {};
    struct stat other {};
    return ::stat("/proc/self/ns/mnt", &own) == 0 &&
           ::stat(fmt::format("/proc/{}/ns/mnt", pid).c_str(), &other) == 0 && own.st_ino != other.st_ino;
}

}  // namespace

std::string Settings::operator[](const std::string& key) const {
    const auto found = values.find(key);
    return found == values.end() ? "" : found->second;
}

bool Settings::has(const std::string& key) const {
    const auto inside = values.lower_bound(key + ".");
    return values.contains(key) || (inside != values.end() && inside->first.starts_with(key + "."));
}

Duration Settings::min_uptime() const {
    const Result<Duration> duration = parse_duration((*this)["min_uptime"]);
    return duration ? *duration : 0s;
}

// A command goes on if nothing reads its output, or `restart all | grep -q web` would leave everything
// stopped.
void Session::say(std::string_view line) {
    std::ignore = write_all(STDOUT_FILENO, fmt::format("{}\n", line));
}

void Session::say(std::string_view line, Exit exit) {
    say(line);
    set_exit(exit);
}

std::optional<std::string> Session::read_line(std::string_view prompt) {
    std::ignore = write_all(STDOUT_FILENO, prompt);
    std::string line;
    for (int byte = 0; (byte = std::getchar()) != '\n'; line += static_cast<char>(byte)) {
        if (byte == EOF) return line.empty() ? std::nullopt : std::optional{line};
    }
    return line;
}

Result<bool> Session::confirm(std::string_view question) const {
    if (!is_interactive_) return true;
    const std::optional<std::string> answer = read_line(fmt::format("{} y/N? ", question));
    if (!answer) return failure("<class 'EOFError'>, EOF when reading a line: answer y or n");
    return answer->starts_with('y') || answer->starts_with('Y');
}

Result<Snapshot> Session::look() {
    const Result<std::string> socket = listening_socket(address_);
    if (!socket) return socket.error();
    daemon_ = {*socket};
    knows_local_pid_ = false;
    Result<Tree> tree = daemon_.local_tree();
    if (!tree) return tree.error();
    if (const std::string& root = tree->front().state; root == "stopping" || root == "restarting")
        return shutting_down();
    return Snapshot{std::move(*tree)};
}

Result<Json> Session::ask(Request request) const {
    const Result<std::string> result = daemon_.ask(std::move(request));
    if (result) return Json{*result};
    return result.error().message == shutting_down().message ? shutting_down() : result.error();
}

Settings Session::settings_of(const Process& process) const {
    const Result<Json> shown = ask({request::Show{process.node.name}});
    return shown ? Settings{config::shown_values((*shown)["toml"].text())} : Settings{};
}

bool Session::runs_inside(const Processes& processes) const {
    const char* worker = std::getenv("SUPD_NAME");
    const char* socket = std::getenv("SUPD_SOCKET");
    if (worker == nullptr || socket == nullptr ||
        protocol::real_path(socket) != protocol::real_path(daemon_.socket))
        return false;
    return std::ranges::any_of(processes,
                               [&](const Process& process) { return process.node.name == worker; });
}

std::optional<pid_t> Session::local_pid() {
    if (std::exchange(knows_local_pid_, true)) return local_pid_;
    const Result<Json> identity = ask({request::Ping{}});
    local_pid_ = identity ? parse_number<pid_t>((*identity)["pid"].text()) : std::nullopt;
    if (local_pid_ && (!shares_pids_with(daemon_) || has_other_mounts(*local_pid_))) local_pid_.reset();
    return local_pid_;
}

std::string python_quoted(std::string_view text) {
    const auto has = [&](char byte) { return text.find(byte) != std::string_view::npos; };
    const char quote = has('\'') && !has('"') ? '"' : '\'';
    std::string escaped;
    for (const char byte : text) {
        if (byte == quote || byte == '\\') escaped += '\\';
        escaped += byte;
    }
    return quote + printable(escaped) + quote;
}

}  // namespace supctl::supervisorctl
