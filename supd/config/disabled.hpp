#pragma once

#include <string_view>
#include <unordered_set>
#include <vector>

#include "document.hpp"
#include "supd/config/substitution.hpp"

// Which children `enabled = false` leaves out. It is worked out before their tables are read, since a table
// that is left out may name variables that are not set.
namespace supd::config {

struct ChildTable {
    const TomlNode* node = nullptr;
    bool is_supervisor = false;
    bool is_enabled_by_default = true;
};

struct Disabled {
    std::unordered_set<const TomlNode*> tables;
    std::unordered_set<std::string_view> names;  // those that no other table has
};

// A supervisor takes with it the children that no other lists, and a template takes its pool. A bad value
// leaves its table in, so that reading the table reports it.
Disabled find_disabled(const std::vector<ChildTable>& tables, const Environment& environment);

}  // namespace supd::config
