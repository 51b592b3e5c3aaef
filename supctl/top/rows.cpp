#include "rows.hpp"

#include <algorithm>
#include <cctype>

namespace supctl {
namespace {

constexpr size_t least_room_beside_head = 30;

Frame wrapped(const TextLine& line, size_t width, std::string_view query) {
    const size_t indent = width >= width_of(line.head) + least_room_beside_head ? width_of(line.head) : 0;
    std::string text = line.text;
    std::ranges::replace(text, '\t', ' ');
    Frame rows{{{indent > 0 ? line.head : "", Tone::faint}}};
    size_t room = width - indent;
    const auto add = [&](std::string_view rest, Emphasis emphasis) {
        while (!rest.empty()) {
            if (room == 0) {
                rows.push_back({{std::string(indent, ' ')}});
                room = width - indent;
            }
            const std::string_view part = cut_to(rest, room);
            rows.back().push_back({std::string{part}, Tone::plain, emphasis});
            room -= width_of(part);
            rest.remove_prefix(part.size());
        }
    };
    if (indent == 0) add(line.head, Emphasis::none);
    for (std::string_view rest = text; !rest.empty();) {
        const size_t match = std::min(find_match(rest, query), rest.size());
        add(rest.substr(0, match), Emphasis::none);
        add(rest.substr(match, query.size()), Emphasis::selected);
        rest.remove_prefix(std::min(match + query.size(), rest.size()));
    }
    return rows;
}

}  // namespace

Row fitted(Row row, size_t width, Emphasis padding) {
    for (Span& span : row) {
        span.text.resize(cut_to(span.text, width).size());
        width -= width_of(span.text);
    }
    row.push_back({std::string(width, ' '), Tone::plain, padding});
    return row;
}

Frame last_rows(const std::vector<TextLine>& lines, size_t count, ScreenSize size, std::string_view query) {
    Frame reversed;
    while (count > 0 && reversed.size() < size.height) {
        Frame rows = wrapped(lines[--count], std::max<size_t>(size.width, 1), query);
        std::move(rows.rbegin(), rows.rend(), std::back_inserter(reversed));
    }
    reversed.resize(std::min(reversed.size(), size.height));
    std::ranges::reverse(reversed);
    return reversed;
}

size_t find_match(std::string_view text, std::string_view query) {
    const auto lower = [](char letter) { return std::tolower(static_cast<unsigned char>(letter)); };
    const auto are_alike = [&](char one, char other) { return lower(one) == lower(other); };
    const auto* const found = std::search(text.begin(), text.end(), query.begin(), query.end(), are_alike);
    return query.empty() || found == text.end() ? std::string_view::npos
                                                : static_cast<size_t>(found - text.begin());
}

}  // namespace supctl
