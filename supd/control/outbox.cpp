#include "outbox.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "supd/base/bounds.hpp"

namespace supd::control {
namespace {

constexpr size_t chunk_bytes = 64 * bounds::kib;

}  // namespace

void Outbox::push(Kind kind, std::string text) {
    const size_t size = text.size();
    if (size == 0) return;
    if (!chunks_.empty() && chunks_.back().kind == kind && chunks_.back().text.size() + size <= chunk_bytes) {
        chunks_.back().text += text;
    } else {
        chunks_.push_back({kind, std::move(text)});
    }
    unsent_.at(static_cast<size_t>(kind)) += size;
}

Outbox::Sent Outbox::send(int fd) {
    while (!chunks_.empty()) {
        const auto& [kind, text] = chunks_.front();
        const ssize_t count =
            ::send(fd, text.data() + sent_, text.size() - sent_, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0 && errno == EAGAIN) return Sent::socket_full;
        if (count < 0) {
            *this = {};
            return Sent::hung_up;
        }
        sent_ += static_cast<size_t>(count);
        unsent_.at(static_cast<size_t>(kind)) -= static_cast<size_t>(count);
        if (sent_ < text.size()) continue;
        chunks_.pop_front();
        sent_ = 0;
    }
    return Sent::all;
}

std::string Outbox::unsent_text() const {
    std::string text;
    for (const Chunk& chunk : chunks_) text += chunk.text;
    return text.erase(0, sent_);
}

}  // namespace supd::control
