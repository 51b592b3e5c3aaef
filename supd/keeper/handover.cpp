#include "handover.hpp"

#include <unistd.h>

#include <cstdlib>

#include "supd/base/result.hpp"
#include "supd/base/text.hpp"
#include "supd/keeper/keeper.hpp"

namespace supd::keeper {
namespace {

constexpr const char* snapshot_variable = "SUPD_SNAPSHOT_FD";

// The exits that have been reaped and not yet handled, each as "PID:CODE:SIGNAL ".
constexpr const char* exits_variable = "SUPD_SNAPSHOT_EXITS";

constexpr const char* recoveries_variable = "SUPD_SNAPSHOT_RECOVERIES";

std::string take_variable(const char* name) {
    const char* value = std::getenv(name);
    std::string copy = value != nullptr ? value : "";
    ::unsetenv(name);
    return copy;
}

}  // namespace

bool follows_upgrade() { return std::getenv(snapshot_variable) != nullptr; }

void execute_upgrade(process::SharedState& shared, char** argv) {
    std::string exits;
    for (uint32_t index = 0; index < shared.exits.size(); ++index) {
        const process::Exit& exit = shared.exits.at(index);
        exits += fmt::format("{}:{}:{} ", exit.pid, exit.code, exit.signal);
    }
    // A blocked signal stays pending across the exec.
    for (int signal = 1; signal < NSIG; ++signal) {
        process::ForwardedSignal& forwarded = shared.signals[signal];
        if (forwarded.handled.exchange(forwarded.received) != forwarded.received) ::kill(::getpid(), signal);
    }
    ::setenv(snapshot_variable, std::to_string(shared.snapshot_fd).c_str(), 1);
    ::setenv(exits_variable, exits.c_str(), 1);
    ::setenv(recoveries_variable, std::to_string(shared.recoveries).c_str(), 1);
    ::execv(std::string{shared.upgrade_program.view()}.c_str(), argv);
    const int error = errno;
    for (const char* name : {snapshot_variable, exits_variable, recoveries_variable}) ::unsetenv(name);
    errno = error;
}

void receive_handover(process::SharedState& shared) {
    shared.snapshot_fd = parse_number<int>(take_variable(snapshot_variable)).value_or(0);
    shared.is_new_binary = shared.snapshot_fd != 0;
    shared.recoveries = parse_number<uint32_t>(take_variable(recoveries_variable)).value_or(0);
    const std::string exits = take_variable(exits_variable);
    for (const std::string_view entry : split(exits, ' ')) {
        const std::vector<std::string_view> parts = split(entry, ':');
        if (parts.size() != 3 || shared.exits.is_full()) continue;
        shared.exits.push({parse_number<pid_t>(parts[0]).value_or(0),
                           parse_number<uint8_t>(parts[1]).value_or(0),
                           parse_number<uint8_t>(parts[2]).value_or(0)});
    }
}

}  // namespace supd::keeper
