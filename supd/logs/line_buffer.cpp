#include "supd/logs/line_buffer.hpp"

#include <algorithm>
#include <utility>

#include "supd/base/escapes.hpp"

namespace supd::logs {
namespace {

// Moves `position` back to the start of a UTF-8 character, so that splitting a line does not cut one in two.
size_t character_start(std::string_view text, size_t position) {
    for (size_t back = 0; back < 4 && back < position; ++back) {
        if ((text[position - back] & 0xc0) != 0x80) return position - back;
    }
    return position;
}

}  // namespace

void LineBuffer::add(std::string_view chunk, size_t max_line_bytes, const Emit& emit) {
    if (!partial.empty()) {
        const size_t newline = chunk.find('\n');
        partial += chunk.substr(0, newline);
        while (partial.size() > max_line_bytes) {
            const size_t cut = character_start(partial, max_line_bytes);
            emit(partial.substr(0, cut) + '\n');
            partial.erase(0, cut);
        }
        if (newline == std::string_view::npos) return;
        flush_partial(emit);
        chunk.remove_prefix(newline + 1);
    }
    const size_t whole = chunk.rfind('\n') + 1;
    if (whole > 0) emit(chunk.substr(0, whole));
    partial = chunk.substr(whole);
}

void LineBuffer::flush_partial(const Emit& emit) {
    if (partial.empty()) return;
    std::string line;
    line.swap(partial);  // frees the buffer's memory too
    line += '\n';
    emit(line);
}

bool TextSearch::feed(std::string_view chunk) {
    const auto search = [&](std::string& tail) {
        const bool found = tail.find(text_) != std::string::npos;
        tail.erase(0, tail.size() - std::min(tail.size(), text_.size()));
        tail.shrink_to_fit();
        return found;
    };
    tail_ += chunk;
    move_plain_text(incomplete_sequence_ += chunk, plain_tail_);
    incomplete_sequence_.shrink_to_fit();
    return search(tail_) || search(plain_tail_);
}

}  // namespace supd::logs
