#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "address.hpp"
#include "processes.hpp"
#include "supctl/client/daemon.hpp"
#include "supctl/client/json.hpp"

namespace supctl::supervisorctl {

using Words = std::vector<std::string>;

// The exit statuses of an LSB init script. `status` has its own for a program that is down or unknown.
enum class Exit : uint8_t {
    success = 0,
    failure = 1,
    invalid_arguments = 2,
    status_down = 3,
    status_unknown = 4,
    refused = 4,
    not_running = 7,
};

// A worker's keys, as `config::shown_values` has them.
struct Settings {
    std::map<std::string, std::string> values;

    std::string operator[](const std::string& key) const;  // empty if it is not set
    bool has(const std::string& key) const;                // be it a value, a table or an array
    Duration min_uptime() const;
};

// One run of supervisorctl, with one command or with many at its prompt.
class Session {
public:
    Session(Address address, bool is_interactive)
        : address_(std::move(address)), is_interactive_(is_interactive) {}

    // supervisorctl prints its errors on stdout too.
    static void say(std::string_view line);
    void say(std::string_view line, Exit exit);
    void set_exit(Exit exit) { exit_ = exit; }
    Exit exit() const { return exit_; }

    // Empty at the end of the input.
    static std::optional<std::string> read_line(std::string_view prompt);
    // Only the prompt asks the question.
    Result<bool> confirm(std::string_view question) const;

    // Finds supd, so a command calls this before any request. The error's code is that of
    // `listening_socket`, or ESHUTDOWN.
    Result<Snapshot> look();

    const std::string& url() const { return address_.url; }
    const Daemon& daemon() const { return daemon_; }
    Result<Json> ask(Request request) const;
    // They are empty for a user whom supd does not trust with them.
    Settings settings_of(const Process& process) const;

    // Whether this program descends from one of them. Then supd ends it when that process stops, so all the
    // work has to be in one request.
    bool runs_inside(const Processes& processes) const;

    // supd's pid, if that and the paths that supd names mean the same here. They do not in another container.
    std::optional<pid_t> local_pid();

private:
    Address address_;
    bool is_interactive_;
    Exit exit_ = Exit::success;
    Daemon daemon_;
    std::optional<pid_t> local_pid_;
    bool knows_local_pid_ = false;
};

// The text in quotes, as Python's messages have it.
std::string python_quoted(std::string_view text);

}  // namespace supctl::supervisorctl
