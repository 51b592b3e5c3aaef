#pragma once

#include "document.hpp"
#include "sources.hpp"

namespace supd::config {

// Parses the file that supd was given. One of another kind, such as a Procfile, is first translated to a tree
// file, so nothing after this knows of other kinds. What else the translation gives goes in `sources`.
std::optional<TomlNode> parse_main_document(std::string text, const std::string& path, const Mode& mode,
                                            Diagnostics& diagnostics, Sources& sources);

}  // namespace supd::config
