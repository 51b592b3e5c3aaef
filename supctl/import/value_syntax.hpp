#pragma once

#include <functional>

#include "supd/base/result.hpp"
#include "toml_text.hpp"

// The three small languages of supervisord's values, each by the rules of the Python code that reads it.
// A reference passes through them as part of a word.
namespace supd::importer {

using Expansions = std::function<Result<std::string>(const std::string& name)>;

// "%(name)s", "%(name)02d" and "%%". A reference has no width, so padding one is an error.
Result<std::string> expand(std::string_view text, const Expansions& value_of);

struct Words {
    std::vector<std::string> words;
    std::vector<std::string> unquoted_references;  // whose values supervisord would split at spaces
};

// A `command`.
Result<Words> split_words(std::string_view text);

// An `environment`: KEY="value",KEY=value.
Result<Variables> split_variables(std::string_view text);

}  // namespace supd::importer
