#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "supd/base/enums.hpp"
#include "supd/base/fields.hpp"

namespace supd::engine {

SUPD_ENUM(ExitReason,
          none,  // it has not run yet

          // A worker exited by itself.
          finished,      // with a code in `success`
          crashed,       // in any other way
          before_ready,  // in any way, before it was ready
          not_run,       // its program could not be executed
          hook_failed,   // its `before_start` did not succeed, so its program was not run

          // supd stopped a worker that had failed.
          start_timeout, unhealthy, watchdog, max_runtime, memory_max, link,

          // A supervisor exited by itself.
          gave_up, start_failed, auto_shutdown,

          // It was asked to stop, through no fault of its own. Only root is stopped `by_shutdown`.
          by_user, by_strategy, by_reload, with_supervisor, by_shutdown, by_watch, with_owner,
          without_caller);

// How a child exited or, while it is stopping, as much of that as is known. Every Node has one, so its flags
// are bit-fields.
struct ExitInfo {
    ExitReason reason = ExitReason::none;
    bool main_exited : 1 = false;    // so `code` and `signal` are known
    bool killed : 1 = false;         // supd sent KILL
    bool unkillable : 1 = false;     // KILL has not ended it yet, though it counts as down
    bool daemonized : 1 = false;     // it exited 0 at once and left processes behind
    bool was_immediate : 1 = false;  // it exited by itself within seconds of its start
    bool oom_killed : 1 = false;     // the kernel killed it, or a process of it, for lack of memory
    uint8_t code = 0;                // a supervisor's is that of the first significant child that failed
    uint8_t signal = 0;
    uint8_t spawn_errno = 0;  // with `not_run`, if a system call was the cause
    // A probe's answer, the name of a linked worker or an owner, or the exit that made a supervisor give up.
    std::string detail;
};

// What a program is told of an end, beside its reason in words. It is all unset if there has been none.
struct ExitSummary {
    std::optional<uint8_t> exit_code;  // of a main process that exited
    uint8_t signal = 0;                // that killed the main process
    std::optional<bool> normal;        // it is no failure
    SUPD_FIELDS(exit_code, signal, normal);
};
ExitSummary summary_of(const ExitInfo& exit);

// The name of the errno, such as "ENOENT", if the program could not be run. Else it is empty.
std::string spawn_error_of(const ExitInfo& exit);

// In OTP's sense, which decides restarts and links. A supervisor that gave up is not abnormal.
bool is_abnormal(const ExitInfo& exit);

// In the user's sense, which decides between `failed`, `done` and `stopped`.
bool is_failure(const ExitInfo& exit);

bool was_requested(ExitReason reason);

// The status that a shell would report, and never 0 for a failure.
int exit_status(const ExitInfo& exit);

// The `reason` of the protocol, which follows the child's name in a sentence: "exited with status 3".
std::string describe(const ExitInfo& exit);

// The same without the cure, for a child that has since come up again.
std::string describe_briefly(ExitInfo exit);

}  // namespace supd::engine
