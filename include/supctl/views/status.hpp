#pragma once

#include <string>
#include <vector>

#include "supctl/client/node.hpp"
#include "supctl/views/style.hpp"

namespace supctl {

// Each node's name, after the lines that draw its branch: "└─ web".
std::vector<std::string> branch_labels(const Tree& tree, bool unicode);

// The text after a node's columns: its strategy, why it last ended, and when it is next tried.
std::string notes_on(const Node& node, bool with_budget);

std::string uptime_of(const Node& node);

std::string memory_in_words(uint64_t bytes);

std::string draw_status(const Tree& tree, Style style, bool with_usage = false);

// The same table, straight from the JSON. For a thousand workers, a Tree would cost 140 page faults.
Result<std::string> draw_status(std::string_view status, Style style);

}  // namespace supctl
