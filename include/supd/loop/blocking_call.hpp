#pragma once

#include <functional>
#include <memory>

#include "supd/loop/loop.hpp"

namespace supd::loop {

// Work that can wait for ever, as any call on a hung file system can. It runs on another thread, and one
// call that hangs holds up no other.
//
// `work` shares nothing with the loop: it owns what it captures, which may be destroyed on either thread.
class BlockingCall {
public:
    // `done` is called from the loop, with what `work` has returned. `work` returns a Result. If no thread
    // can be had, or `work` runs out of memory, `done` gets an error that `is_shortage`.
    template <typename Work, typename Done>
    static BlockingCall start(Loop& loop, Work work, Done done) {
        using Outcome = decltype(work());
        const auto outcome = std::make_shared<Outcome>(not_run());
        const auto shared_work = std::make_shared<Work>(std::move(work));  // it may be move-only
        return start_erased(
            loop, [outcome, shared_work] { *outcome = (*shared_work)(); },
            [outcome, done = std::move(done)] { done(std::move(*outcome)); });
    }

    BlockingCall() = default;
    BlockingCall(BlockingCall&&) = default;
    BlockingCall& operator=(BlockingCall&& other) noexcept;
    // `done` is then never called, and may itself destroy the call. Work that has not begun is dropped.
    ~BlockingCall();

    // The work runs to its end, unless the process exits first. `done` is never called.
    void detach();

    // Waits for the work and calls `done`, without the loop. For when supd is starting or exiting.
    bool wait_until(Time deadline);

    explicit operator bool() const { return job_ != nullptr; }

    struct Job;

private:
    static Error not_run() { return {"there is no thread or memory to spare", EAGAIN}; }
    static BlockingCall start_erased(Loop& loop, Callback work, Callback done);

    std::shared_ptr<Job> job_;
};

// Whether any call is waiting for its turn, on a thread or on the loop, and not for its own work.
bool has_queued_blocking_calls(Loop& loop);

// Waits for all the work that has been started on this loop. False if some is still not done.
bool wait_for_blocking_calls(Loop& loop, Time deadline);

}  // namespace supd::loop
