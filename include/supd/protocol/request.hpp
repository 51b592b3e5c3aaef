#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"

// The control protocol of docs/protocol.md.
namespace supd::protocol {

inline constexpr unsigned version = 1;

enum class Verb : uint8_t {
    ping,
    status,
    start,
    stop,
    restart,
    signal,
    spawn,
    scale,
    add,
    remove,
    link,
    unlink,
    monitor,
    wait,
    health,
    logs,
    events,
    why,
    plan,
    reload,
    upgrade,
    shutdown
};

std::string_view name_of(Verb verb);

inline constexpr std::array<std::string_view, 7> states{"starting", "running", "stopping", "restarting",
                                                        "stopped",  "done",    "failed"};
inline constexpr std::array<std::string_view, 4> plan_actions{"crash", "stop", "restart", "shutdown"};

// A field that the verb does not take, or that was left out, has the value given here. No text holds a NUL.
struct Request {
    Verb verb = Verb::ping;
    bool wait = true;
    bool progress = false;

    std::string name;
    std::vector<std::string> names;
    bool force = false;
    bool cascade = false;
    bool rolling = false;
    std::string signal;  // `parse_signal` accepts it
    std::string pool;
    std::string id;
    std::vector<std::string> args;
    uint32_t count = 0;
    std::string supervisor;
    std::string keys;
    std::string directory;
    std::string state = "running";  // one of `states`
    uint32_t lines = 100;
    bool follow = false;
    uint32_t recent = 0;
    std::string action;  // one of `plan_actions`; all but "shutdown" come with a name
    bool dry_run = false;

    bool operator==(const Request&) const = default;
};

// The error's code is EPROTONOSUPPORT for another version of the protocol.
Result<Request> parse_request(std::string_view line);

// One line, with its newline.
std::string encode(const Request& request);

}  // namespace supd::protocol
