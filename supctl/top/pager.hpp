#pragma once

#include "rows.hpp"

namespace supctl {

// The position in a list after an arrow, page, home or end key.
size_t position_after_key(size_t position, int key, size_t count, size_t page_size);

// Text that takes the whole screen, and is read from its end.
struct Pager {
    std::string title;
    std::vector<TextLine> lines;  // at least one
    size_t scroll_back = 0;       // how many of the last lines are out of sight
    std::string query;
    size_t match = SIZE_MAX;  // the line that the last search has found

    void scroll(int key, ScreenSize size);
    // Each goes to a line that has the query, and returns false if there is no further one.
    bool find_last(ScreenSize size);
    bool find_next(bool is_older, ScreenSize size);

    Frame frame(ScreenSize size) const;
};

}  // namespace supctl
