#pragma once

#include <string>
#include <vector>

#include "supctl/client/usage.hpp"
#include "supctl/views/style.hpp"

// What the screen shows, as plain data.
namespace supctl {

struct Span {
    std::string text;
    Tone tone = Tone::plain;
};

enum class Emphasis : uint8_t { none, heading, selected };

struct Row {
    std::vector<Span> spans;
    Emphasis emphasis = Emphasis::none;
};

using Frame = std::vector<Row>;

struct ScreenSize {
    size_t width;
    size_t height;
};

struct TreeView {
    Tree tree;
    std::vector<std::optional<Usage>> usages;  // by node
    std::vector<std::string> events;
    size_t selected = 0;
    size_t first_shown = 0;
    std::string notice;  // in place of the list of keys
    bool unicode = false;
};

// How many nodes fit.
size_t tree_rows(const TreeView& view, ScreenSize size);

Frame tree_frame(const TreeView& view, ScreenSize size);

// Long lines are wrapped. `scroll_back` is how many of the last lines are out of sight.
Frame pager_frame(const std::string& title, const std::vector<std::string>& lines, size_t scroll_back,
                  ScreenSize size);

}  // namespace supctl
