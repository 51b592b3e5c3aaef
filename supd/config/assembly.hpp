#pragma once

#include "sources.hpp"

namespace supd::config {

// Joins the entries into a tree, and checks the rules that span several tables. Returns root, or null if
// there is any error. Adds an entry for root if the files have none.
spec::ChildPtr assemble(Sources& sources, Diagnostics& diagnostics);

}  // namespace supd::config
