#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "supd/loop/blocking_call.hpp"

namespace supd::loop {

// Named queues of BlockingCalls. The steps of one queue run one at a time and in order, so a path that hangs
// takes one thread however many wait for it. No queue waits for another.
class BlockingQueues {
public:
    enum class Kind : uint8_t {
        request,     // its `done` gets any error
        background,  // it is tried again while its error `is_shortage`
        awaited,     // like `background`, and `after_awaited_steps` waits for it
    };
    struct Ticket {
        std::string queue;
        uint64_t number = 0;
    };

    explicit BlockingQueues(Loop& loop);

    // When the step's turn comes, `make_work` is called on the loop and returns the work of a BlockingCall.
    // `done` gets the outcome before the next step begins, and never from inside `push`.
    template <typename MakeWork, typename Done>
    Ticket push(const std::string& queue, Kind kind, MakeWork make_work, Done done) {
        return push_erased(queue, kind, [=, this] {
            return BlockingCall::start(loop_, make_work(), [=, this](auto outcome) {
                if (kind != Kind::request && !outcome && outcome.error().is_shortage()) return retry(queue);
                done(std::move(outcome));
                advance(queue);
            });
        });
    }

    // A step that has begun cannot be cancelled: its `done` is still called.
    void cancel(const Ticket& ticket);
    void cancel_all(const std::string& queue);

    // Calls `callback` once the awaited steps pushed so far are done, which may be at once. After a second
    // it is called anyway, and no later callback waits for those steps.
    void after_awaited_steps(Callback callback);

    // Runs the steps without the loop. False if some are still not done.
    bool wait_until(Time deadline);

private:
    using Start = std::function<BlockingCall()>;
    struct Queue {
        std::map<uint64_t, Start> steps;
        BlockingCall call;  // of the first step, unless that waits to be tried again
    };
    struct Waiter {
        uint64_t last_step = 0;
        Time deadline;
        Callback callback;
    };

    Ticket push_erased(const std::string& name, Kind kind, Start start);
    static void start_first(Queue& queue);
    void advance(const std::string& name);
    void retry(const std::string& name);
    void wake_waiters();

    Loop& loop_;
    std::map<std::string, Queue> queues_;
    uint64_t last_step_ = 0;
    std::set<uint64_t> awaited_;
    std::deque<Waiter> waiters_;
    Timer waiter_timer_;
    Timer retry_timer_;
};

}  // namespace supd::loop
