#pragma once

#include "source.hpp"
#include "tree_file_builder.hpp"

namespace supd::importer {

// Whether the text has a section that only a supervisord.conf has.
bool looks_like_supervisord(std::string_view text);

void import_supervisord(const Source& source, TreeFileBuilder& builder);

}  // namespace supd::importer
