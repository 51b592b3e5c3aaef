#pragma once

#include <string>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/spec/tree.hpp"

// A reload of only some of root's children.
namespace supd::spec {

struct Selection {
    std::vector<std::string> names;  // none means every child that differs
    bool drops = false;              // they leave the tree, whatever the file says
    SUPD_FIELDS(names, drops);
};

SUPD_ENUM(ChildChangeKind, removed, changed, added);

struct ChildChange {
    ChildChangeKind kind = ChildChangeKind::added;
    std::string name;
};

struct Merged {
    ChildPtr root;
    std::vector<ChildChange> changes;  // by kind, and then in start order
};

// `running` with the children in `names` as `file` has them. Root's own settings stay.
Result<Merged> merge_children(const Child& running, const Child& file, const std::vector<std::string>& names);

}  // namespace supd::spec
