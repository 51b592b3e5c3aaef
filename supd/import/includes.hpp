#pragma once

#include "ini.hpp"
#include "tree_file_builder.hpp"

namespace supd::importer {

// Adds to `ini` the files that the [include] of `main` names. An [include] in one of those has no effect.
void read_includes(Ini& ini, const Source& main, TreeFileBuilder& builder, Table& heading);

}  // namespace supd::importer
