#pragma once

#include <string>

#include "supctl/client/node.hpp"

// Draws a tree with its links and monitors, except those to children outside the drawn part.
namespace supctl {

std::string draw_graphviz(const Tree& tree);
std::string draw_mermaid(const Tree& tree);
std::string graph_json(const Tree& tree);

}  // namespace supctl
