#pragma once

#include "source.hpp"
#include "tree_file_builder.hpp"

namespace supd::importer {

void import_supervisord(const Source& source, TreeFileBuilder& builder);

}  // namespace supd::importer
