#pragma once

#include <string>

#include "supctl/client/node.hpp"

// The tree with its links and monitors. Those that lead out of it are left out.
namespace supctl {

std::string draw_graphviz(const Tree& tree);
std::string draw_mermaid(const Tree& tree);
std::string graph_json(const Tree& tree);

}  // namespace supctl
