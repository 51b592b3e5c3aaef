#pragma once

#include <string>
#include <vector>

#include "supctl/views/style.hpp"
#include "usage.hpp"

// What the screen shows, as plain data.
namespace supctl {

struct Span {
    std::string text;
    Tone tone = Tone::plain;
};

enum class Emphasis : uint8_t { none, heading, chosen };

struct Row {
    std::vector<Span> spans;
    Emphasis emphasis = Emphasis::none;
};

using Page = std::vector<Row>;

struct ScreenSize {
    size_t width;
    size_t height;
};

struct Scene {
    Tree tree;
    std::vector<std::optional<Usage>> usages;  // by node
    std::vector<std::string> events;
    size_t chosen = 0;
    size_t first_shown = 0;
    std::string notice;  // in place of the list of keys
    bool unicode = false;
};

// How many nodes fit.
size_t tree_rows(const Scene& scene, ScreenSize size);

Page tree_page(const Scene& scene, ScreenSize size);

// Long lines are wrapped. `back` is how many of the last lines are out of sight.
Page text_page(const std::string& title, const std::vector<std::string>& lines, size_t back, ScreenSize size);

}  // namespace supctl
