#pragma once

#include <string>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/spec/tree.hpp"

namespace supd::daemon {

// The tree file as it is now, and how it differs from the tree that runs.
struct ReloadedTree {
    spec::Tree tree;
    std::vector<std::string> text;
    std::string json;  // the `result` of `reload`
};

// The error of a broken file is its whole report.
Result<ReloadedTree> read_for_reload(const std::string& file, const spec::Child& running_root,
                                     const spec::Daemon& running_daemon);

}  // namespace supd::daemon
