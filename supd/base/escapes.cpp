#include "supd/base/escapes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "supd/base/text.hpp"

namespace supd {
namespace {

constexpr char escape = '\033';
constexpr size_t longest_sequence = 4096;

bool is_between(char byte, unsigned first, unsigned last) {
    return static_cast<unsigned char>(byte) >= first && static_cast<unsigned char>(byte) <= last;
}

// A window title, a hyperlink or the like, which runs up to BEL or to ESC and a backslash.
bool begins_control_string(std::string_view text) {
    return text.size() > 1 && std::string_view{"]PX^_"}.find(text[1]) != std::string_view::npos;
}

// The length of the ECMA-48 sequence at the start of `text`, or none if more bytes are needed to tell. Of a
// control string with no terminator only the first two bytes count, so that it hides no output.
std::optional<size_t> sequence_length(std::string_view text) {
    if (begins_control_string(text)) {
        const size_t end = text.find_first_of("\a\033\n", 2);
        if (end == std::string_view::npos || text.substr(end) == "\033") return std::nullopt;
        if (text[end] == '\a') return end + 1;
        return text.substr(end).starts_with("\033\\") ? end + 2 : 2;
    }
    const bool has_parameters = text.starts_with("\033[");
    size_t end = has_parameters ? 2 : 1;
    while (end < text.size() && is_between(text[end], ' ', has_parameters ? '?' : '/')) ++end;
    if (end == text.size()) return std::nullopt;
    return is_between(text[end], '0', '~') ? end + 1 : end;
}

// Calls `visit` for each run of text between the sequences. Returns where an incomplete sequence begins, or
// the size of `text`.
template <typename Visit>
size_t visit_plain_text(std::string_view text, const Visit& visit) {
    for (size_t start = 0;;) {
        const size_t found = std::min(text.find(escape, start), text.size());
        visit(text.substr(start, found - start));
        if (found == text.size()) return found;
        const std::optional<size_t> length = sequence_length(text.substr(found));
        if (!length && text.size() - found < longest_sequence) return found;
        start = found + length.value_or(2);
    }
}

size_t utf8_length(char first) {
    if (is_between(first, 0xf0, 0xf7)) return 4;
    if (is_between(first, 0xe0, 0xef)) return 3;
    return is_between(first, 0xc2, 0xdf) ? 2 : 1;
}

std::string_view first_character(std::string_view text) {
    const size_t most = std::min(utf8_length(text[0]), text.size());
    size_t length = 1;
    while (length < most && is_between(text[length], 0x80, 0xbf)) ++length;
    return text.substr(0, length);
}

// One line of a terminal. Writing a character also erases all that is to its right.
class Row {
public:
    explicit Row(Colour colour) : colour_(colour) {}

    void put(std::string_view character) {
        if (character == "\r") {
            column_ = 0;
        } else if (character == "\b") {
            move_left(1);
        } else if (is_between(character[0], 0x80, 0x9f)) {  // an 8-bit control, which is not UTF-8
            write(fmt::format("\\x{:02x}", static_cast<unsigned char>(character[0])));
        } else if (character != "\a") {
            write(printable(character));
        }
    }

    void obey(std::string_view sequence) {
        if (sequence.size() < 3 || sequence[1] != '[') return;
        const std::string_view parameters = sequence.substr(2, sequence.size() - 3);
        if (parameters.find_first_not_of("0123456789;:") != std::string_view::npos) return;
        const size_t number = std::max<size_t>(parse_number<uint16_t>(parameters).value_or(1), 1);
        if (sequence.back() == 'm' && colour_ == Colour::kept) next_colours_ += sequence;
        if (sequence.back() == 'D') move_left(number);
        if (sequence.back() == 'G') column_ = std::min(number - 1, starts_.size());
        if (sequence.back() == 'K' && number == 2) column_ = 0;
    }

    std::string take(size_t max_characters) {
        erase_from(max_characters);
        if (text_.find(escape) != std::string::npos) text_ += "\033[0m";
        return std::move(text_);
    }

private:
    void move_left(size_t columns) { column_ -= std::min(columns, column_); }

    void erase_from(size_t column) {
        if (column >= starts_.size()) return;
        text_.resize(starts_[column]);
        starts_.resize(column);
    }

    void write(std::string_view character) {
        erase_from(column_++);
        starts_.push_back(text_.size());
        text_.append(next_colours_).append(character);
        next_colours_.clear();
    }

    Colour colour_;
    std::string text_;
    std::vector<size_t> starts_;  // of each character in `text_`, with the colours before it
    std::string next_colours_;
    size_t column_ = 0;
};

}  // namespace

std::string displayed(std::string_view line, Colour colour, size_t max_characters) {
    const auto is_plain = [](char byte) { return is_between(byte, ' ', '~'); };
    if (std::ranges::all_of(line, is_plain)) return std::string{line.substr(0, max_characters)};
    Row row{colour};
    while (!line.empty()) {
        if (line[0] == escape) {
            const size_t length =
                sequence_length(line).value_or(begins_control_string(line) ? 2 : line.size());
            row.obey(line.substr(0, length));
            line.remove_prefix(length);
        } else {
            const std::string_view character = first_character(line);
            row.put(character);
            line.remove_prefix(character.size());
        }
    }
    return row.take(max_characters);
}

void move_plain_text(std::string& text, std::string& plain) {
    text.erase(0, visit_plain_text(text, [&](std::string_view run) { plain += run; }));
}

std::string_view visit_sequences(std::string_view text, const std::function<void(std::string_view)>& visit) {
    const char* end_of_run = nullptr;
    return text.substr(visit_plain_text(text, [&](std::string_view run) {
        if (end_of_run != nullptr) visit({end_of_run, run.data()});
        end_of_run = run.data() + run.size();
    }));
}

std::string_view complete_part(std::string_view text) {
    text = text.substr(0, visit_plain_text(text, [](std::string_view) {}));
    for (size_t back = 1; back <= std::min<size_t>(3, text.size()); ++back) {
        const char byte = text[text.size() - back];
        if (is_between(byte, 0x80, 0xbf)) continue;
        return utf8_length(byte) > back ? text.substr(0, text.size() - back) : text;
    }
    return text;
}

std::string_view shortened_line(std::string_view line, size_t bytes) {
    if (line.size() <= bytes) return line;
    const std::string_view end = line.substr(line.size() - bytes);
    const size_t redraw = end.find('\r');
    const bool is_redrawn = redraw != std::string_view::npos && !displayed(end.substr(redraw)).empty();
    return is_redrawn ? end.substr(redraw) : complete_part(line.substr(0, bytes));
}

std::string abridged_line(std::string_view line, size_t bytes) {
    const std::string_view kept = shortened_line(line, bytes);
    return std::string{kept} + (kept.end() == line.end() ? "" : "...");
}

}  // namespace supd
