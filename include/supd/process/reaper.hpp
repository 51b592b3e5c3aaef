#pragma once

#include <functional>
#include <map>
#include <memory>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"
#include "supd/process/shared_state.hpp"

namespace supd::process {

// All signals but those that a fault or abort() raises.
sigset_t handled_signals();

// Blocks those, and makes this process a subreaper. Call it before there is a second thread.
void block_signals_and_adopt_orphans();

// Waiting for any child scans them all, so with a scan after each exit, stopping a large tree in order would
// take quadratic time. CHLD names one child, which needs no scan; this says when to look for the others.
class ScanThrottle {
public:
    explicit ScanThrottle(int pause_factor) : pause_factor_(pause_factor) {}

    void begin_scan();
    void end_scan(bool found_any);

    bool is_scan_cheap() const { return next_scan_ == Time{}; }
    Time next_scan() const { return next_scan_; }

private:
    int pause_factor_;
    Duration cpu_before_{};
    Time next_scan_{};
};

struct ReceivedSignal {
    int signal = 0;
    bool from_kernel = false;  // true for signals from a terminal
    pid_t sender = 0;
};

// The daemon's one source of signals and of exits: those of its own children, and those that the keeper
// passes on. No handler may destroy it.
class Reaper {
public:
    struct Handlers {
        // Never called for CHLD, nor for a PIPE or XFSZ that one of supd's own writes raised.
        std::function<void(const ReceivedSignal&)> signal;
        std::function<void(const Exit&)> reaped;  // called for orphans too
        std::function<void()> batch_began;        // all exits until `batch_ended` have happened by now
        std::function<void()> batch_ended;        // called after each batch of exits, and some empty ones
        std::function<void()> keeper_died;
        std::function<void()> before_reaping;     // optional; the children that have exited are still zombies
        std::function<void()> before_other_work;  // optional; the loop is about to go on to other descriptors
    };

    static Result<std::unique_ptr<Reaper>> create(loop::Loop& loop, SharedState& shared, Handlers handlers);

    // Takes in what is waiting now, with no CHLD to say so: what came while there was no daemon, for one.
    void reap();

private:
    // A signal that has come by one route, and may yet come by the other.
    struct Unpaired {
        bool was_forwarded = false;
        uint32_t count = 0;
        Time until{};
    };

    Reaper(loop::Loop& loop, SharedState& shared, UniqueFd signals, Handlers handlers);
    void read_signals();
    bool reap_sender(int code, pid_t sender);
    void scan(bool has_ended_batch);
    void deliver(const ReceivedSignal& received, bool was_forwarded);
    void take_forwarded_signals();
    void report_stop_of_command();
    bool take_forwarded_exits();
    bool reap_one(pid_t pid);
    void hand_over_reaped();

    SharedState& shared_;
    UniqueFd signals_;
    Handlers handlers_;
    bool has_keeper_;
    loop::Watch watch_;
    ScanThrottle throttle_;
    loop::Timer deferred_scan_;
    std::map<int, Unpaired> unpaired_;
};

}  // namespace supd::process
