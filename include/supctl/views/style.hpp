#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace supctl {

enum class Tone : uint8_t { plain, good, busy, bad, faint };

Tone tone_of_state(std::string_view state);

struct Style {
    bool colour = false;
    bool unicode = false;

    // Colour needs a terminal and no NO_COLOR; lines are drawn in Unicode if the locale is UTF-8.
    static Style of_stdout();

    void append(std::string& out, Tone tone, std::string_view text) const;
};

// In characters.
size_t width_of(std::string_view text);
std::string_view cut_to(std::string_view text, size_t width);

// `printable`, but the line breaks stay.
std::string printable_lines(std::string_view text);

}  // namespace supctl
