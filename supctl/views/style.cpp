#include "supctl/views/style.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "supd/base/pretty_heads.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

std::string_view variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

bool locale_is_utf8() {
    for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
        const std::string locale = supd::keyword_form(variable(name));
        if (!locale.empty()) return locale.find("utf_8") != std::string::npos || locale.ends_with("utf8");
    }
    return false;
}

bool begins_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }

std::string_view escape_sequence(Tone tone) {
    switch (tone) {
    case Tone::good: return "\033[32m";
    case Tone::busy: return "\033[33m";
    case Tone::bad: return "\033[31m";
    case Tone::faint: return "\033[2m";
    case Tone::plain: break;
    }
    return "";
}

}  // namespace

Tone tone_of_state(std::string_view state) {
    if (state == "running") return Tone::good;
    if (state == "failed") return Tone::bad;
    return state == "stopped" || state == "done" ? Tone::faint : Tone::busy;
}

Style Style::of_stdout() {
    return {.colour = supd::wants_colour(STDOUT_FILENO), .unicode = locale_is_utf8()};
}

void Style::append(std::string& out, Tone tone, std::string_view text) const {
    const bool is_painted = colour && tone != Tone::plain;
    if (is_painted) out += escape_sequence(tone);
    out += text;
    if (is_painted) out += "\033[0m";
}

size_t width_of(std::string_view text) { return std::ranges::count_if(text, begins_character); }

std::string_view cut_to(std::string_view text, size_t width) {
    for (size_t i = 0; i < text.size(); ++i) {
        if (begins_character(text[i]) && width-- == 0) return text.substr(0, i);
    }
    return text;
}

std::string printable_lines(std::string_view text) {
    std::vector<std::string> lines;
    for (const std::string_view line : supd::split(text, '\n')) lines.push_back(supd::printable(line));
    return supd::join(lines, "\n");
}

}  // namespace supctl
