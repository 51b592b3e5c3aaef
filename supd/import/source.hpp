#pragma once

#include <string>

#include "supd/base/result.hpp"

namespace supd::importer {

struct Source {
    std::string path;
    std::string directory;  // absolute; for a pipe, the current one
    std::string text;       // UTF-8, with no NUL and no byte order mark

    std::string location(size_t line) const;  // "FILE:LINE"
};

// Whether it is UTF-8 with no NUL, as all of a tree file must be.
bool is_text(std::string_view text);

Result<Source> source_of(const std::string& path, std::string text);
Result<Source> read_source(const std::string& path);

}  // namespace supd::importer
