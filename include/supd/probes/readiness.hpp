#pragma once

#include <array>

#include "supd/loop/task.hpp"
#include "supd/probes/attempt.hpp"

namespace supd::probes {

// Tries a probe until it succeeds, and then calls `ready`, once.
class ReadinessPoller {
public:
    ReadinessPoller(loop::Loop& loop, ProbeTarget target, loop::Callback ready);

    // Why the worker is not ready: "connection refused", or "no answer yet".
    const std::string& last_error() const { return last_error_; }
    // Whether an attempt is due, or has an answer that supd has yet to take in.
    bool waits_for_supd() const;

private:
    void start_attempt();
    void on_result(size_t index, const Result<>& outcome);

    loop::Loop& loop_;
    ProbeTarget target_;
    bool expensive_;  // each attempt starts a process, or asks a name server
    loop::Callback ready_;
    Time began_ = loop::now();
    std::string last_error_ = "no answer yet";
    loop::Task start_attempt_;
    loop::Timer next_attempt_;
    std::array<std::unique_ptr<Attempt>, 3> attempts_;
};

}  // namespace supd::probes
