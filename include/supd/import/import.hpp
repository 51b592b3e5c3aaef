#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/import/process_settings.hpp"

// From a Procfile or a supervisord.conf to a tree file, for `supctl import` to print or for supd to run.
namespace supd::importer {

struct Options {
    std::string tree_directory;   // absolute. Paths are relative to it, if they are within it
    bool dev = false;             // for `supd --dev`
    bool as_supervisord = false;  // supd runs under that name
    // supd runs the result at once, and nobody reads it. So %(ENV_name)s is expanded now, and not kept as
    // ${env:name}.
    bool to_run = false;
    std::vector<Override> overrides;  // with `as_supervisord`
};

struct Imported {
    std::string tree_file;
    std::vector<std::string> warnings;  // "FILE:LINE: warning: ...", each also a comment in the tree file
    std::vector<std::string> origins;   // for each line of the tree file: "FILE:LINE", or empty
    std::vector<std::string> includes;  // the patterns of the other files that were read
    ProcessSettings process;            // with `as_supervisord`
};

// Whether supd should translate this file, given that it is not valid TOML. Otherwise it is a tree file with
// a mistake.
bool is_foreign(const std::string& path, std::string_view text);

// The text tells the file's kind. An error has one line for each cause.
Result<Imported> translate(const std::string& path, std::string text, const Options& options = {});
Result<Imported> import_file(const std::string& path, const Options& options = {});

}  // namespace supd::importer
