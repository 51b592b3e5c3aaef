#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace supd::logs {

// Assembles the chunks read from a pipe into whole lines.
struct LineBuffer {
    using Emit = std::function<void(std::string_view lines)>;

    // Splits a line that is longer than `max_line_bytes`. `chunk` must not be longer than that.
    void add(std::string_view chunk, size_t max_line_bytes, const Emit& emit);
    void flush_partial(const Emit& emit);

    std::string partial;
};

// Searches for a text that may be spread over several chunks, both in the bytes as they are and in those that
// are left without the escape sequences. `feed` returns true on a match.
class TextSearch {
public:
    explicit TextSearch(std::string text) : text_(std::move(text)) {}

    bool feed(std::string_view chunk);

private:
    std::string text_;
    std::string tail_;
    std::string plain_tail_;
    std::string incomplete_sequence_;
};

}  // namespace supd::logs
