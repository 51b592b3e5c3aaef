#include "supd/logs/format.hpp"

#include <algorithm>

#include "supd/base/text.hpp"

namespace supd::logs {
namespace {

// Most lines need no escapes, and are worth copying straight.
void append_json_string(std::string& out, std::string_view text) {
    const auto is_plain = [](unsigned char byte) {
        return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
    };
    if (std::ranges::all_of(text, is_plain)) {
        out.append(1, '"').append(text).push_back('"');
    } else {
        out += json_quote(text);
    }
}

}  // namespace

std::string_view lines_within(std::string_view lines, size_t bytes) {
    if (lines.size() <= bytes) return lines;
    return lines.substr(0, lines.substr(0, bytes).rfind('\n') + 1);
}

std::string_view first_line(std::string_view lines) {
    return lines.substr(0, std::min(lines.find('\n'), lines.size()) + 1);
}

void Formatter::append(std::string& out, WallTime time, std::string_view name, std::string_view lines) const {
    if (format == spec::LogFormat::raw) {
        out += lines;
    } else if (format == spec::LogFormat::text) {
        const std::string head = fmt::format("{} {}{} ", format_wall_time(time), name_prefix, name);
        while (!lines.empty()) out.append(head).append(take_line(lines)).push_back('\n');
    } else {
        std::string head = fmt::format(R"({{"time":"{}","name":)", format_wall_time(time));
        append_json_string(head, name_prefix + std::string{name});
        head += R"(,"message":)";
        while (!lines.empty()) {
            out += head;
            append_json_string(out, take_line(lines));
            out += "}\n";
        }
    }
}

}  // namespace supd::logs
