#pragma once

#include "supd/snapshot/archive.hpp"
#include "supd/spec/tree.hpp"

namespace supd::snapshot {

// Loading refuses a tree, or a child, that could not have come from a tree file.
void fields(Archive& a, spec::Tree& tree);
void fields(Archive& a, spec::Child& child);

void fields(Archive& a, spec::LogFormat& format);

// Refuses a `root` with names that repeat, or that is too deep or too large.
void check_root(Archive& a, const spec::ChildPtr& root);

}  // namespace supd::snapshot
