#pragma once

#include <functional>
#include <string>
#include <string_view>

// The escape sequences and control characters that programs write for a terminal.
namespace supd {

enum class Colour : bool { dropped, kept };

// What a terminal would show of one line of output, as text that can affect no other line. Text after a
// carriage return or a backspace replaces what it overwrites. Colours end with the line, other escape
// sequences are left out, and the remaining control characters are spelled out as by `printable`.
std::string displayed(std::string_view line, Colour colour = Colour::dropped,
                      size_t max_characters = std::string::npos);

// Moves `text` to the end of `plain`, without its escape sequences. A sequence that has not ended yet stays
// in `text`.
void move_plain_text(std::string& text, std::string& plain);

// Calls `visit` for each sequence in `text`. Returns the one at the end that is not complete yet, if any.
std::string_view visit_sequences(std::string_view text, const std::function<void(std::string_view)>& visit);

// Leaves out an escape sequence or a UTF-8 character at the end that is not complete yet.
std::string_view complete_part(std::string_view text);

// At most `bytes` of a line: its start, or its end if that redraws the line, as a progress bar does.
std::string_view shortened_line(std::string_view line, size_t bytes);
// The same, with "..." where the end is missing.
std::string abridged_line(std::string_view line, size_t bytes);

}  // namespace supd
