#include "pager.hpp"

#include <algorithm>

#include "screen.hpp"

namespace supctl {
namespace {

ScreenSize text_area(ScreenSize size) { return {size.width, std::max<size_t>(size.height, 2) - 2}; }

// As far back as the pager can go and still fill the screen.
size_t furthest_back(const std::vector<TextLine>& lines, ScreenSize size) {
    const ScreenSize area = text_area(size);
    size_t count = 1;
    while (count < lines.size() &&
           last_rows(lines, count + 1, {area.width, area.height + 1}).size() <= area.height)
        ++count;
    return lines.size() - count;
}

}  // namespace

size_t position_after_key(size_t position, int key, size_t count, size_t page_size) {
    const size_t last = std::max<size_t>(count, 1) - 1;
    switch (key) {
    case 'k':
    case keys::up: return position - std::min<size_t>(position, 1);
    case 'j':
    case keys::down: return std::min(position + 1, last);
    case keys::page_up: return position - std::min(position, page_size);
    case keys::page_down: return std::min(position + page_size, last);
    case keys::home: return 0;
    case keys::end: return last;
    default: return std::min(position, last);
    }
}

void Pager::scroll(int key, ScreenSize size) {
    const size_t most = furthest_back(lines, size);
    scroll_back =
        most - position_after_key(most - std::min(scroll_back, most), key, most + 1, size.height / 2);
}

bool Pager::find_last(ScreenSize size) {
    match = SIZE_MAX;
    return find_next(true, size);
}

bool Pager::find_next(bool is_older, ScreenSize size) {
    size_t index = std::min(match, lines.size());
    while (is_older ? index-- > 0 : ++index < lines.size()) {
        if (find_match(lines[index].text, query) == std::string_view::npos) continue;
        match = index;
        constexpr size_t lines_below = 3;
        const size_t later = lines.size() - 1 - index;
        scroll_back = std::min(later - std::min(later, lines_below), furthest_back(lines, size));
        return true;
    }
    return false;
}

Frame Pager::frame(ScreenSize size) const {
    Frame rows = last_rows(lines, lines.size() - scroll_back, text_area(size), query);
    rows.insert(rows.begin(), Row{{title, Tone::plain, Emphasis::heading}});
    return rows;
}

}  // namespace supctl
