#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace supd::logs {

// Turns the pieces that come out of a pipe into whole lines.
struct LineBuffer {
    using Emit = std::function<void(std::string_view lines)>;

    // A line is split after `longest` bytes, which `piece` must not exceed.
    void add(std::string_view piece, size_t longest, const Emit& emit);
    void end_line(const Emit& emit);

    std::string partial;
};

// Looks for a text that may arrive in any number of pieces.
class TextSearch {
public:
    explicit TextSearch(std::string text) : text_(std::move(text)) {}

    bool found_after(std::string_view piece);

private:
    std::string text_;
    std::string tail_;
};

}  // namespace supd::logs
