#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace supd {

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& words, std::string_view separator);

// "a", "a and b", "a, b and c". With more than `max_listed` words: "a, b and 7 more".
std::string list_in_words(const std::vector<std::string>& words, std::string_view conjunction = "and",
                          size_t max_listed = 8);

// "1 restart", "2 restarts"
std::string count_of(size_t count, std::string_view noun);

// "268.4MB" or "1.5GB", for a message.
std::string format_size(uint64_t bytes);

// The form in which keywords are compared: trimmed, in lower case, with "_" for "-".
std::string keyword_form(std::string_view text);

// The candidate of which `word` is most likely a misspelling.
std::optional<std::string> closest(std::string_view word, const std::vector<std::string>& candidates);

// `; did you mean "x"?`, or nothing.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates);

// Escapes control characters, so that the text is one line and cannot send commands to a terminal.
std::string printable(std::string_view text);

// Quotes the text, where needed, so that sh reads it as one word.
std::string shell_quote(std::string_view text);

template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    return number;
}

}  // namespace supd
