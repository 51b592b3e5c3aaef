#pragma once

#include <vector>

#include "supd/engine/actions.hpp"
#include "supd/engine/state.hpp"

namespace supd::engine {

// OTP's rules. It has no clock and makes no system call: the caller gives it each event with the time,
// carries out the actions in order, and reports what comes of them as further events.
class Engine {
public:
    explicit Engine(const spec::ChildPtr& root);
    explicit Engine(State state) : state_(std::move(state)) {}

    std::vector<Action> handle(Time now, const Event& event);
    Time next_deadline() const;
    // Whether that is the end of the time that a child has to start or to stop, which `Delayed` puts off.
    bool is_next_deadline_a_timeout() const;

    const State& state() const { return state_; }
    State take_state() && { return std::move(state_); }

private:
    State state_;
};

}  // namespace supd::engine
