#pragma once

#include "sources.hpp"

namespace supd::config {

// Joins the entries into a tree, and reports what is wrong between them. Returns root, unless the report
// has an error. Adds an entry for root if the files have none.
spec::ChildPtr assemble(Sources& sources, Diagnostics& diagnostics);

}  // namespace supd::config
