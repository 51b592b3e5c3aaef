#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"

namespace supd::process {

// Blocks all signals but the synchronous faults, and makes supd the reaper of its orphaned descendants.
// Call it first thing, before there is a second thread. Signals then wait for a SignalReader.
void block_signals_and_adopt_orphans();

struct Exit {
    pid_t pid = 0;
    int code = 0;    // if `signal` is 0
    int signal = 0;  // that killed it
    bool core_dumped = false;
};

struct ReceivedSignal {
    int signal = 0;
    pid_t sender = 0;          // 0 for the kernel, or for a process outside our PID namespace
    bool from_kernel = false;  // as a terminal's are
};

// supd's only reaper. No handler may destroy it.
class SignalReader {
public:
    struct Handlers {
        std::function<void(const ReceivedSignal&)>
            signal;                               // never CHLD, nor a PIPE or XFSZ of supd's own making
        std::function<void(const Exit&)> reaped;  // orphans too; it may spawn
        std::function<void()> batch_ended;        // after the exits that were waiting, if any
    };

    static Result<std::unique_ptr<SignalReader>> create(loop::Loop& loop, Handlers handlers);

    // One batch, now: for exits whose signal was read before an upgrade.
    void reap();

private:
    SignalReader(loop::Loop& loop, UniqueFd signals, Handlers handlers)
        : signals_(std::move(signals)),
          handlers_(std::move(handlers)),
          deferred_reap_(loop, [this] { reap(); }) {}
    void read_signals();
    bool reap_one(pid_t pid);

    UniqueFd signals_;
    Handlers handlers_;
    loop::Watch watch_;
    Time defer_reap_until_{};
    loop::Timer deferred_reap_;
};

}  // namespace supd::process
