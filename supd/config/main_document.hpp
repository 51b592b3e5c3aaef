#pragma once

#include "document.hpp"

namespace supd::config {

// Parses the file that supd was given. One of another kind, such as a Procfile, is first translated to a tree
// file, so nothing after this knows of other kinds. The translation's warnings are added to `warnings`.
std::optional<TomlNode> parse_main_document(std::string text, const std::string& path, bool dev,
                                            Diagnostics& diagnostics, std::vector<std::string>& warnings);

}  // namespace supd::config
