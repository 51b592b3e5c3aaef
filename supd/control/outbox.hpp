#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>

namespace supd::control {

// The bytes that wait for one client's socket, in order. Each kind has a limit of its own, so they are
// counted apart.
class Outbox {
public:
    enum class Kind : uint8_t { reply, past, live };
    enum class Sent : uint8_t { all, socket_full, hung_up };

    void push(Kind kind, std::string text);
    // After `hung_up` the outbox is empty.
    Sent send(int fd);

    size_t unsent(Kind kind) const { return unsent_.at(static_cast<size_t>(kind)); }
    size_t unsent() const { return unsent(Kind::reply) + unsent(Kind::past) + unsent(Kind::live); }
    std::string unsent_text() const;
    size_t memory_used() const { return unsent() + sent_; }

private:
    struct Chunk {
        Kind kind;
        std::string text;
    };

    std::deque<Chunk> chunks_;
    size_t sent_ = 0;  // of the first chunk
    std::array<size_t, 3> unsent_{};
};

}  // namespace supd::control
