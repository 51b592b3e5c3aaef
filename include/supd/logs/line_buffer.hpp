#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace supd::logs {

// Turns the pieces that come out of a pipe into whole lines.
struct LineBuffer {
    using Emit = std::function<void(std::string_view lines)>;

    // A line is split after `max_line_bytes` bytes, which `chunk` must not exceed.
    void add(std::string_view chunk, size_t max_line_bytes, const Emit& emit);
    void flush_partial(const Emit& emit);

    std::string partial;
};

// Looks for a text that may arrive in any number of pieces.
class TextSearch {
public:
    explicit TextSearch(std::string text) : text_(std::move(text)) {}

    bool feed(std::string_view chunk);

private:
    std::string text_;
    std::string tail_;
};

}  // namespace supd::logs
