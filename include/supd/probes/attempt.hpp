#pragma once

#include <functional>
#include <memory>
#include <string>

#include "supd/base/result.hpp"
#include "supd/loop/timeout.hpp"
#include "supd/spec/worker.hpp"

// Destroying any object in this module cancels it, and is safe from inside its own callback. No constructor
// calls a callback.
namespace supd::probes {

// Receives success, or an Error with a short message: "connection refused", "HTTP 503".
using ResultCallback = std::function<void(Result<> outcome)>;

// Work in progress, which is cancelled by destroying it.
class PendingOperation {
public:
    PendingOperation() = default;
    PendingOperation(const PendingOperation&) = delete;
    PendingOperation& operator=(const PendingOperation&) = delete;
    virtual ~PendingOperation() = default;

    // When supd was last done with its own part, such as starting a command. That is now for as long as the
    // work waits for supd, or has an answer that supd has yet to take in.
    virtual Time waiting_since() const { return {}; }
};

// Starts a command in the worker's ExecContext, with the instance ID filled in, and later calls `done` at
// most once. `done` destroys the PendingOperation, so an implementation must move it out of the
// PendingOperation before the call.
using RunCommand = std::function<Result<std::unique_ptr<PendingOperation>>(const spec::Command& command,
                                                                           ResultCallback done)>;

struct ProbeTarget {
    spec::Probe probe;
    std::string instance;    // the instance ID, if the worker is in a pool
    RunCommand run_command;  // for a command probe
};

// Runs a probe once, with a timeout that supd's own delays do not use up.
class Attempt {
public:
    Attempt(loop::Loop& loop, const ProbeTarget& target, Duration timeout, ResultCallback done);
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;

    bool waits_for_supd() const;

private:
    void time_is_up();
    void finish(Result<> outcome);

    ResultCallback done_;
    Result<> result_at_deadline_;
    Duration timeout_;
    loop::Timeout deadline_;
    std::unique_ptr<PendingOperation> work_;
};

}  // namespace supd::probes
