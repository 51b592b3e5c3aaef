#pragma once

#include "source.hpp"
#include "tree_file_builder.hpp"

namespace supd::importer {

// `first_statement` is the first line of `text` that is neither blank nor a comment.
bool looks_like_procfile(std::string_view path, std::string_view first_statement, std::string_view text);

void import_procfile(const Source& source, const Options& options, TreeFileBuilder& builder);

}  // namespace supd::importer
