#pragma once

#include <string>
#include <vector>

#include "supctl/views/style.hpp"

// What the screen shows, as plain data.
namespace supctl {

enum class Emphasis : uint8_t { none, heading, selected };

struct Span {
    std::string text;
    Tone tone = Tone::plain;
    Emphasis emphasis = Emphasis::none;
};

using Row = std::vector<Span>;
using Frame = std::vector<Row>;

struct ScreenSize {
    size_t width;
    size_t height;
};

// A line of text that may take several rows. Its head, such as a time, is faint.
struct TextLine {
    std::string head;
    std::string text;
};

// Cuts the row, or pads it with spaces.
Row fitted(Row row, size_t width, Emphasis padding = Emphasis::none);

// The last `size.height` rows of the first `count` lines, with each match of `query` marked.
Frame last_rows(const std::vector<TextLine>& lines, size_t count, ScreenSize size,
                std::string_view query = {});

// The position of `query` in `text`, in either case. An empty query is never found.
size_t find_match(std::string_view text, std::string_view query);

}  // namespace supctl
