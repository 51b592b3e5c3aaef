#pragma once

#include <functional>
#include <memory>
#include <string>

#include "supd/base/result.hpp"
#include "supd/loop/loop.hpp"
#include "supd/spec/worker.hpp"

// Every object here stops when it is destroyed, which its own callback may do. No constructor calls back.
namespace supd::probes {

// Success, or an Error whose message is a short answer: "connection refused", "HTTP 503".
using Done = std::function<void(Result<> outcome)>;

// Work in progress, which is cancelled by destroying it.
class Pending {
public:
    Pending() = default;
    Pending(const Pending&) = delete;
    Pending& operator=(const Pending&) = delete;
    virtual ~Pending() = default;
};

// Starts a command as the worker, replacing its instance marks, and calls `done` at most once, later.
// `done` destroys the Pending, so move it out of there before calling it.
using RunCommand = std::function<Result<std::unique_ptr<Pending>>(const spec::Command& command, Done done)>;

struct Target {
    spec::Probe probe;
    std::string instance;    // the ID, in a pool
    RunCommand run_command;  // for a command probe
};

// One try of a probe.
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
