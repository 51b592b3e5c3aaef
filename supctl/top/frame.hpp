#pragma once

#include <string>
#include <vector>

#include "rows.hpp"
#include "supctl/client/usage.hpp"

// The main screen of `top`: the tree, the latest events, and the output of the selected child.
namespace supctl {

struct TreeView {
    std::string summary;
    Tree tree;                                 // the nodes that are not folded away
    std::vector<std::optional<Usage>> usages;  // by node
    std::vector<std::string> events;
    std::vector<TextLine> output;
    size_t selected = 0;
    size_t first_shown = 0;
    bool unicode = false;

    // The node named `wanted` is never folded away, and becomes the selected one if it is there.
    void set_nodes(const Tree& all, const std::vector<std::optional<Usage>>& all_usages, bool folds,
                   const std::string& wanted);
    void scroll_to_selected(ScreenSize size);
};

// Whether the screen is large enough to show output.
bool has_output_pane(ScreenSize size);

// Without the bottom row.
Frame tree_frame(const TreeView& view, ScreenSize size);

}  // namespace supctl
