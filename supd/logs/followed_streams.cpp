// The part of Streams for a follower that must get every byte, however slow it is.

#include "supd/logs/streams.hpp"

namespace supd::logs {

// `on_readable` takes a held pipe out of the poll set, since a pause or its end may come in between.
void Streams::hold(StreamId id, bool is_held) {
    Stream* stream = find(id);
    if (stream == nullptr) return;
    stream->is_held = is_held;
    if (!is_held && !stream->is_paused()) std::ignore = poll_set_->add(fd_of(id), loop::readable);
}

// Call it before the stream's line buffer gets the chunk.
void Streams::pass_chunk(int fd, WallTime time, std::string_view chunk) {
    const Stream& stream = by_fd_[fd];
    if (!chunk_follower_ || stream.discards_output()) return;
    const auto pass = [&](std::string_view bytes) {
        chunk_follower_({id_of(fd), time, stream.name, bytes, stream.origin});
    };
    if (stream.terminal() == nullptr) return pass(chunk);
    // A terminal's last CR waits for the next read, which drops it if an LF follows.
    if (stream.read_state->buffer.partial.ends_with('\r')) pass("\r");
    if (chunk != "\r") pass(chunk.substr(0, chunk.size() - (chunk.ends_with('\r') ? 1 : 0)));
}

}  // namespace supd::logs
