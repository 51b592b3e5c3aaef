#pragma once

#include <string>
#include <vector>

#include "supd/base/result.hpp"

// From a Procfile or a supervisord.conf to a tree file.
namespace supd::importer {

struct Imported {
    std::string tree_file;
    std::vector<std::string> warnings;  // "FILE:LINE: warning: ...", each also a comment in the tree file
};

// The file's content tells its kind. An error has one line for each cause.
Result<Imported> import_file(const std::string& path);

}  // namespace supd::importer
