#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"

namespace supd::process {

// Blocks all signals but the synchronous faults, and makes supd a subreaper. Call it before there is a second
// thread. Signals then stay pending until a SignalReader reads them.
void block_signals_and_adopt_orphans();

struct Exit {
    pid_t pid = 0;
    int code = 0;    // if `signal` is 0
    int signal = 0;  // the signal that killed the process, or 0
};

struct ReceivedSignal {
    int signal = 0;
    pid_t sender = 0;          // 0 for the kernel, or for a process outside our PID namespace
    bool from_kernel = false;  // true for signals from a terminal
};

// Reads signals from a signalfd, and is supd's only reaper. No handler may destroy it.
class SignalReader {
public:
    struct Handlers {
        // Never called for CHLD, nor for a PIPE or XFSZ that one of supd's own writes raised.
        std::function<void(const ReceivedSignal&)> signal;
        std::function<void(const Exit&)> reaped;  // called for orphans too; it may spawn
        std::function<void()> batch_ended;        // called after each batch of exits, even an empty one
    };

    static Result<std::unique_ptr<SignalReader>> create(loop::Loop& loop, Handlers handlers);

    // Reaps one batch now. After an upgrade, this collects exits whose SIGCHLD the old program had read.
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
