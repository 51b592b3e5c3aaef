#pragma once

#include <string>

#include "supctl/client/node.hpp"

// An empty tree stands for a supd that did not answer.
namespace supctl {

// Prometheus's text format.
std::string metrics_text(const Tree& tree);
std::string metrics_json(const Tree& tree);

}  // namespace supctl
