#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace supctl::listener {

// The listener's side of supervisord's protocol: READY, and then a RESULT for the event that it was sent.
class Conversation {
public:
    enum class Outcome : uint8_t { nothing, accepted, rejected };

    explicit Conversation(bool takes_any_result) : takes_any_result_(takes_any_result) {}

    // Takes more of the listener's stdout, and tells what has become of the last event.
    Outcome read(std::string_view bytes);
    void event_sent() { state_ = State::awaits_result_line; }

    bool is_ready() const { return state_ == State::ready; }
    // Once the listener has broken the protocol: what it wrote, and in place of what. It then gets no more
    // events.
    const std::string& violation() const { return violation_; }

private:
    enum class State : uint8_t { awaits_ready, ready, awaits_result_line, awaits_result, broken };

    bool take_step(Outcome& outcome);
    bool give_up(std::string_view expected);

    bool takes_any_result_;
    State state_ = State::awaits_ready;
    std::string unread_;
    size_t result_size_ = 0;
    std::string violation_;
};

}  // namespace supctl::listener
