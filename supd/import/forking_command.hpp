#pragma once

#include <string>
#include <vector>

namespace supd::importer {

// Whether a command seems to start a daemon and then exit. This is a guess from its words, for a warning.
bool looks_like_forking(const std::vector<std::string>& words);

}  // namespace supd::importer
