#pragma once

#include <cstdint>
#include <string>

namespace supd::engine {

enum class ExitReason : uint8_t {
    none,  // it has not run yet

    // A worker ended by itself.
    finished,      // with a code in `success`
    crashed,       // in any other way
    before_ready,  // in any way, before it was ready
    not_run,       // its program could not be executed

    // supd stopped a worker that had failed.
    start_timeout,
    unhealthy,
    watchdog,
    link,

    // A supervisor ended by itself.
    gave_up,
    start_failed,
    auto_shutdown,

    // It was asked to stop, through no fault of its own.
    by_user,
    by_strategy,
    by_reload,
    with_supervisor,
    by_shutdown,  // root alone
};

// How a child ended or, while it is stopping, as much of that as is known.
struct ExitInfo {
    ExitReason why = ExitReason::none;
    bool main_exited = false;   // so `code` and `signal` are known
    bool killed = false;        // supd sent KILL
    bool backgrounded = false;  // it exited at once and left processes behind, as a daemon does
    uint8_t code = 0;           // a supervisor's is that of the first significant child that failed
    uint8_t signal = 0;
    std::string
        detail;  // a probe's answer, a linked worker's name, or the end that a supervisor could not mend
};

// In OTP's sense, which decides restarts and links. A supervisor that gave up is not abnormal.
bool is_abnormal(const ExitInfo& end);

// In the user's sense, which decides between `failed`, `done` and `stopped`.
bool is_failure(const ExitInfo& end);

bool was_asked_for(ExitReason why);

// The status that a shell would report, and never 0 for a failure.
int exit_status(const ExitInfo& end);

// What follows the child's name in a sentence: "exited with status 3".
std::string describe(const ExitInfo& end);

}  // namespace supd::engine
