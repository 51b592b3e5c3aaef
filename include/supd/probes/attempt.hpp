#pragma once

#include <functional>
#include <memory>
#include <string>

#include "supd/base/result.hpp"
#include "supd/loop/loop.hpp"
#include "supd/spec/worker.hpp"

// Destroying any object in this module cancels it, and is safe from inside its own callback. No constructor
// calls a callback.
namespace supd::probes {

// Receives success, or an Error with a short message: "connection refused", "HTTP 503".
using Done = std::function<void(Result<> outcome)>;

// Work in progress, which is cancelled by destroying it.
class Pending {
public:
    Pending() = default;
    Pending(const Pending&) = delete;
    Pending& operator=(const Pending&) = delete;
    virtual ~Pending() = default;
};

// Starts a command in the worker's ExecContext, with the instance ID filled in, and later calls `done` at
// most once. `done` destroys the Pending, so an implementation must move it out of the Pending before the
// call.
using RunCommand = std::function<Result<std::unique_ptr<Pending>>(const spec::Command& command, Done done)>;

struct Target {
    spec::Probe probe;
    std::string instance;    // the instance ID, if the worker is in a pool
    RunCommand run_command;  // for a command probe
};

// Runs a probe once, with a timeout.
class Attempt {
public:
    Attempt(loop::Loop& loop, const Target& target, Duration timeout, Done done);
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;

private:
    void finish(Result<> outcome);

    Done done_;
    Result<> result_at_deadline_;
    loop::Timer deadline_;
    std::unique_ptr<Pending> work_;
};

}  // namespace supd::probes
